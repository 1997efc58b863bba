import pytest
from support import run, run_json


def closing(redirection):
    return ["sh", "-c", f'exec "$@" {redirection}', "sh"]


@pytest.mark.parametrize(
    ("redirection", "command"),
    [
        (">&-", ["memory", "list"]),
        (">&-", ["status", "--json"]),
        ("<&-", ["memory", "save", "k", "-"]),
        ("<&-", ["memory", "forget", "db"]),
        ("<&-", ["operator", "import"]),
    ],
)
def test_a_closed_stream_gets_one_line(root, redirection, command):
    run_json("memory", "save", "db", "Postgres", "--workspace", root)
    done = run(*command, "--workspace", root, before=closing(redirection))
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.count("Error: ") == 1


@pytest.mark.parametrize("redirection", ["<&-", ">&-", "2>&-"])
def test_a_hook_never_fails_for_a_closed_stream(root, redirection):
    done = run("hook", "--workspace", root, before=closing(redirection), input="{}")
    assert done.returncode == 0 and "Traceback" not in done.stderr


def test_an_editor_with_an_unbalanced_quote_gets_one_line(root):
    run_json("memory", "save", "db", "Postgres", "--workspace", root)
    env = {"EDITOR": "'vi", "VISUAL": "'vi"}
    done = run("memory", "edit", "db", "--workspace", root, env=env)
    assert done.stderr == "Error: VISUAL or EDITOR is not a command: No closing quotation.\n"
