"""The command lines that Windows is given. tests/windows/ runs them."""

import pytest
from support import write

from anymo.cli.windows import expanded
from anymo.safety.windows.programs import find_program, quoted, shell_line, startable, words_of


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("C:\\a\\b.txt", "C:\\a\\b.txt"),
        ("", '""'),
        ("a=b", '"a=b"'),
        ('a"&b', '"a""&b"'),
        ('a\\"b', '"a\\\\""b"'),
        ("a b\\", '"a b\\\\"'),
    ],
)
def test_a_word_is_quoted_for_cmd_and_for_the_program(word, expected):
    assert quoted(word) == expected


def test_a_batch_files_arguments_travel_in_a_variable(root):
    write(root, {"npx.cmd": "", "npx": "#!/bin/sh"})
    command, env = startable(["npx", "-y", "%PATH% & a"], root, {"Path": str(root)})
    assert command[1:] == ["/d", "/v:off", "/c", "%ANYMO_BATCH_LINE%"]
    assert env["ANYMO_BATCH_LINE"] == f'{quoted(str(root / "npx.cmd"))} -y "%PATH% & a"'


def test_a_bare_name_is_not_looked_for_in_the_current_folder(root, monkeypatch):
    write(root, {"git.exe": ""})
    monkeypatch.chdir(root)
    with pytest.raises(FileNotFoundError):
        find_program("git", root, ".")
    assert find_program("./git", root, "") == str(root / "git.exe")


@pytest.mark.parametrize("command", ["dir\ndel a", "x" * 8001], ids=["two lines", "too long"])
def test_cmd_is_given_nothing_that_it_would_cut(command):
    with pytest.raises(ValueError, match="one line"):
        shell_line(command)


def test_an_editors_path_keeps_its_folders():
    assert words_of(r'"C:\My Tools\vim.exe" -f C:\a') == ["C:/My Tools/vim.exe", "-f", "C:/a"]


def test_only_files_to_import_are_expanded(root, monkeypatch):
    write(root, {"[a]/1.jsonl": "", "[a]/2.jsonl": ""})
    monkeypatch.chdir(root)
    assert expanded(["import", "[a]/*.jsonl"]) == ["import", "[a]/1.jsonl", "[a]/2.jsonl"]
    saving = ["memory", "save", "key", "$HOME ~/bin", "--path", "**"]
    assert expanded(saving) == saving
