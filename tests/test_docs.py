import re
import shlex
from pathlib import Path

import pytest
from scripted import call
from support import run, run_json, write

from anymo.sync.format.keys import Operator

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


def blocks(language):
    texts = (page.read_text("utf-8") for page in PAGES)
    return [code for text in texts for code in re.findall(rf"(?s)```{language}\n(.*?)```", text)]


@pytest.mark.parametrize("code", blocks("python"))
def test_each_example_runs(ws, root, monkeypatch, request, code):
    monkeypatch.chdir(root)
    if "Agent(ws" in code:
        request.getfixturevalue("model").script = [call("stock_of", product="tea"), "12.", "None."]
    monkeypatch.setenv("ANYMO_OPERATOR_KEY", Operator.new().secret_key)
    exec(code.replace("path/to/project", "."), names := {"ws": ws})
    assert ws.verify().events > 0 or names["best"] == "get_weather"


SETTINGS_FILES = {
    "[index]": "anymo.project.toml",
    "[log]": "anymo.project.toml",
    "[servers.": ".anymo/mcp.toml",
    "[runtimes.": ".anymo/runtimes.toml",
    "[[hooks]]": "plugins/example/plugin.toml",
    "": ".anymo/config.toml",
}


@pytest.mark.parametrize("settings", blocks("toml"))
def test_each_example_of_settings_is_accepted(ws, root, settings):
    write(root, {next(f for sign, f in SETTINGS_FILES.items() if sign in settings): settings})
    ws.memory.propose("k", "v")
    assert ws.status()["memory"]["pending"] == 1 and not ws.status()["problems"]


def test_the_example_of_a_skill_runs(root):
    write(root, {".anymo/skills/note.yaml": blocks("yaml")[-1]})
    run_json("skill", "test", "note", "--input", "path=a.md", "--yes", cwd=root)
    assert (root / "a.md").read_text() == "Nothing yet"


def test_the_quick_start_runs(root):
    write(root, {"login.py": "def login(): return sessions.stored"})
    lines = re.findall(r"(?m)^anymo (.*)", (TOP / "docs/quickstart.md").read_text("utf-8"))
    done = [run(*shlex.split(line, comments=True), cwd=root) for line in lines]
    assert [each.stderr for each in done if each.returncode] == []
    assert "login.py" in done[0].stdout and done[4].stdout == "We use Postgres 14\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        text = (page.parent / (name or page.name)).read_text("utf-8", "replace")  # Or an image.
        headings = re.findall(r"(?m)^#+ (.*)", text)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_example_of_triggers_runs(root):
    commands = re.search(r"(?s)```sh\n(.*?)```", (TOP / "docs/recall.md").read_text("utf-8"))[1]
    done = [run(*shlex.split(line)[1:], cwd=root) for line in commands.splitlines()]
    assert "db/0002.sql matches db/**" in done[-1].stdout
