"""The manual's examples run, and its links lead somewhere.

Each page's `anymo` commands run in order, in a new git project with an empty home. They are the
lines of `sh` blocks and the `$` lines of `console` blocks. Each must succeed and print the lines
that are shown under it, in that order. `...` stands for any text, and ids, dates, times and scores
may differ. A command that serves, or names an address or an absolute path, must be marked as not
run. The marks are comments on the line before a block:

    <!-- fails -->              Its commands must fail.
    <!-- not run: REASON -->    Its commands and their options must only exist.
    <!-- file: PATH -->         The block is written to that file.
    <!-- setup: anymo ... -->   Runs a command that readers do not see. It needs no block.
"""

import re
import subprocess
from pathlib import Path

import click
import manual
import pytest
from scripted import call
from support import run, run_json, write

from anymo.cli import main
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


def unknown_options(words):
    command = main
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words[0])
        assert command, f"There is no command {words[0]}"
        words = words[1:]
    known = {name for each in command.params for name in each.opts + each.secondary_opts}
    own = words[: words.index("--")] if "--" in words else words
    given = {word.split("=")[0] for word in own if re.fullmatch(r"--?[a-z][\w-]*(=.*)?", word)}
    return given - known - {"--help", "-h"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_each_page_do_what_it_shows(page, root):
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    steps = list(manual.steps_of(page.read_text("utf-8")))
    assert [step for step in steps if manual.leaves_the_project(step)] == []
    for step in steps:
        if isinstance(step, manual.File):
            write(root, {step.path: step.text})
        elif step.is_run:
            done = run(*step.words, cwd=root, env=step.env, input=step.input)
            told = f"anymo {' '.join(step.words)}\n{done.stdout}{done.stderr}"
            assert bool(done.returncode) == step.fails, told
            on_stdout = [line for line in step.shown if manual.first_missing([line], done.stderr)]
            assert manual.first_missing(on_stdout, done.stdout) is None, told
        else:
            assert unknown_options(step.words) == set(), step.words


def test_output_that_a_page_made_up_is_noticed():
    printed = "Saved db as 9f3ab2c41d07 on 2026-03-01\n2 wait\n"
    assert manual.first_missing(["Saved db as a9ff73e1f2ed ...", "...", "2 wait"], printed) is None
    assert manual.first_missing(["3 wait"], printed) == "3 wait"
    assert manual.first_missing(["2 wait", "Saved ..."], printed) == "Saved ..."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        text = (page.parent / (name or page.name)).read_text("utf-8", "replace")  # Or an image.
        headings = re.findall(r"(?m)^#+ (.*)", text)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
