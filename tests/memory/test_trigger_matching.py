"""Globs and leading words, as pure functions."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anymo.memory.triggers import commands, globs


def matches(glob, path):
    patterns = globs.alternatives(globs.folded(globs.checked_glob(glob)))
    return any(globs.matches(pattern, globs.folded(path)) for pattern in patterns)


def is_run(trigger, line):
    leading = commands.leading_words(commands.checked_command(trigger))
    return any(commands.starts_with(words, leading) for words in commands.commands_in(line))


@pytest.mark.parametrize(
    ("glob", "matching", "other"),
    [
        ("db/**", ["db/a.sql", "db/x/y/.b", "DB/a.sql"], ["db2/a", "src/db/a", "a.db"]),
        ("*.ts", ["a.ts", ".eslint.ts"], ["src/a.ts", "a.tsx", "a.ts/b"]),
        ("**/*.ts", ["a.ts", "src/x/a.ts"], ["a.tsx"]),
        ("src/*", ["src/a"], ["src/x/a"]),
        ("src/**/*.{ts,tsx}", ["src/a.ts", "src/x/a.tsx"], ["src/a.js", "lib/a.ts"]),
        ("{src,lib/{a,b}}/x?.[ch]", ["src/x1.c", "lib/b/xy.h"], ["lib/x1.c", "src/x12.c"]),
        ("db", ["db", "db/a.sql"], ["dba/a.sql", "x/db/a.sql"]),
        ("./db/", ["db/x/a.sql"], ["dba"]),
        ("db\\**", ["db/a.sql"], ["a.sql"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"], ["app/id/page.tsx"]),
        ("app/\\[id\\]/**", ["app/[id]/page.tsx"], ["app/id/page.tsx"]),
        ("cafe\u0301/**", ["caf\u00e9/a"], ["cafe/a"]),
        ("a{b}.txt", ["a{b}.txt"], ["ab.txt"]),
    ],
)
def test_a_glob_means_what_it_means_to_the_clients(glob, matching, other):
    assert [path for path in matching + other if matches(glob, path)] == matching


@given(st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]", "[b-c]"])), st.text("abc"))
def test_a_name_matches_as_with_the_standard_library(signs, name):
    pattern = f"x{''.join(signs)}"
    assert globs.matches(pattern, f"x{name}") == fnmatchcase(f"x{name}", pattern)


def test_no_glob_backtracks_without_end():
    assert not matches("**/" + "{?,[a]}" * 8 + "[\u0100-\uffff]" * 45, "docs/README.md")
    assert not matches("*a" * 100 + "?b", "a" * 250 + "ba")
    assert not matches("**/a/" * 50 + "b/c", "a/" * 1000 + "c/b")


@pytest.mark.parametrize(
    "line",
    [
        "git push",
        "git  push origin main",
        "cd x && git push",
        "make test; git push || true",
        "echo y | git push 2>&1 | tail",
        "VAR=1 OTHER='a b' git push",
        "sudo env A=1 timeout 30 /usr/bin/git push",
        "git -C repo --no-pager push",
        "(cd x; git push)",
        "sudo -u deploy git push",
        "timeout -s KILL 60 git push",
        'bash -euo pipefail -c "git push"',
        'out="$(git push 2>&1)"',
        "echo '\ud83d' > log && git push",
        "out=$(git push)",
        "if true; then git push; fi",
        "git add .\r\ngit \\\n  push",
        "# don't wait\ngit push # it's late",
        "bash -lc 'cd x && git push'",
        """git commit -m "$(cat <<'EOF'\nIt's a "fix\nEOF\n)" && git push""",
    ],
)
def test_a_command_is_found_wherever_it_runs(line):
    assert is_run("git push", line)


@pytest.mark.parametrize(
    "line",
    [
        "git pushy",
        "git stash push",
        "git --no-pager stash push",
        "sudo echo git push",
        "git commit -m push",
        "echo git push",
        "echo 'a; git push'",
        'echo ";" git push',
        "ls # git push",
        "cat > notes <<EOF\ngit push\nEOF",
        "git push 'never closed",
        "git push " + "x" * 30_000,
    ],
    ids=lambda line: line[:30],
)
def test_what_is_not_run_or_cannot_be_parsed_brings_nothing(line):
    assert not is_run("git push", line)


def test_an_option_in_a_trigger_may_come_anywhere():
    assert is_run("git push --force", "git push origin main --force")
    assert not is_run("git push --force", "git push origin main")


def test_a_trigger_finds_a_program_behind_its_runner():
    assert is_run("pytest", "uv run pytest -q") and is_run("pytest", "python -m pytest")
    assert is_run("pytest", "uv run --extra dev pytest") and is_run("npm install", "npm i zod")
    assert is_run("pytest", "python3.12 -u -m pytest") and is_run("git push*", "git push -f")
    assert is_run("uv run", "uv run pytest") and is_run("git commit:*", "git commit -a")


@given(st.text("ab '\"\\$(){}<>|&;#=\n\r\t`\x0b\0-", max_size=40))
def test_any_line_gives_commands_that_have_words(line):
    assert all(commands.commands_in(line))
