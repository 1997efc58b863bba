import re
from pathlib import Path

import pytest
from support import write

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


def blocks(language):
    texts = (page.read_text("utf-8") for page in PAGES)
    return [code for text in texts for code in re.findall(rf"(?s)```{language}\n(.*?)```", text)]


@pytest.mark.parametrize("code", blocks("python"))
def test_each_example_runs(ws, root, monkeypatch, code):
    monkeypatch.chdir(root)
    exec(code.replace("path/to/project", "."), {"ws": ws})
    assert ws.verify().events > 0


@pytest.mark.parametrize("settings", blocks("toml"))
def test_each_example_of_settings_is_accepted(ws, root, settings):
    write(
        root,
        {".anymo/config.toml" if "[index]" not in settings else "anymo.project.toml": settings},
    )
    ws.memory.propose("k", "v")
    assert ws.status()["memory"]["pending"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(
            r"(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8")
        )
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
