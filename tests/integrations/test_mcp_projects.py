import os

import pytest
from mcp.types import ErrorData, ListRootsResult, Root
from mcp_support import converse
from support import write

from anymo import Workspace
from anymo.storage.layout import personal_root

MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(autouse=True)
def started_at_home(home, monkeypatch):
    write(home, {"diary.md": "walrus"})
    monkeypatch.chdir(home)


def project(parent, name):
    write(parent / name, {f"{name}.md": "walrus"})
    return parent / name


def giving(folders):
    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=folder.as_uri()) for folder in folders])

    return list_roots


async def found(call):
    reply = (await call("query", query="walrus")).structured_content
    return [hit["path"] for hit in reply["results"]]


@MODES
def test_the_project_is_the_clients_root_and_follows_it(tmp_path, home, mode):
    first = project(tmp_path, "Đà Nẵng 100%")
    roots = [tmp_path / "gone", home, first]

    async def conversation(call):
        before = await found(call)
        roots[:] = [project(tmp_path, "second")]
        return before + await found(call)

    paths = converse(conversation, mode=mode, list_roots_callback=giving(roots))
    assert paths == ["Đà Nẵng 100%.md", "second.md"]
    assert os.listdir(first) == ["Đà Nẵng 100%.md"]


@MODES
def test_a_proposal_reaches_the_root_that_has_memory(ws, tmp_path, mode):
    ws.memory.save("port", "8443")
    roots = giving([project(tmp_path, "other"), ws.root])
    fact = {"key": "db", "value": "We use Postgres"}
    converse(lambda call: call("memory_propose", **fact), mode=mode, list_roots_callback=roots)
    assert [proposal.item.key for proposal in ws.memory.pending()] == ["db"]


def test_what_decides_when_several_folders_are_offered(tmp_path, monkeypatch):
    a, b, c, d = (project(tmp_path, name) for name in "abcd")
    monkeypatch.chdir(b)
    assert converse(found) == ["b.md"]
    assert converse(found, list_roots_callback=giving([])) == ["b.md"]
    assert converse(found, list_roots_callback=giving([a, b])) == ["b.md"]
    assert converse(found, list_roots_callback=giving([a])) == ["a.md"]
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(c))
    assert converse(found, list_roots_callback=giving([a])) == ["c.md"]
    assert converse(found, d, list_roots_callback=giving([a])) == ["d.md"]


def test_a_placeholder_names_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYMO_WORKSPACE", "${workspaceFolder}/app")
    monkeypatch.setenv("CURSOR_PROJECT_DIR", "${workspaceFolder}")
    roots = giving([project(tmp_path, "a")])
    assert converse(found, "${workspaceFolder}", list_roots_callback=roots) == ["a.md"]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_roots_may_be_bare_paths_or_fail(tmp_path, monkeypatch):
    async def bare(context):
        addresses = ["vscode-remote://wsl/x", str(project(tmp_path, "a"))]
        return ListRootsResult(roots=[Root.model_construct(uri=each) for each in addresses])

    async def failing(context):
        return ErrorData(code=-32601, message="Method not found")

    monkeypatch.chdir(project(tmp_path, "b"))
    assert converse(found, mode="legacy", list_roots_callback=bare) == ["a.md"]
    assert converse(found, mode="legacy", list_roots_callback=failing) == ["b.md"]


def test_a_plugins_folder_is_no_project_but_its_authors_is(home, tmp_path, monkeypatch):
    installed = project(home / ".codex/plugins/cache/market/anymo", "1.0")
    authors = project(tmp_path, "mine")
    for folder in (installed, authors):
        write(folder, {".codex-plugin/plugin.json": "{}", ".anymo/config.toml": ""})
    monkeypatch.chdir(installed)
    assert converse(found) == []
    monkeypatch.chdir(authors)
    assert converse(found) == ["mine.md"]
    monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", str(authors))
    assert converse(found) == []


def test_without_a_project_personal_memory_is_served_and_the_lack_is_named(ws, home):
    with Workspace.open(ws.root, personal=True) as both:
        both.memory.save("pet", "My walrus is called Wally", personal=True)

    async def conversation(call):
        fact = {"key": "city", "value": "I live in Oslo"}
        assert not (await call("memory_propose", **fact, personal=True)).is_error
        refused = await call("memory_propose", **fact)
        assert refused.is_error and "No project is open" in refused.content[0].text
        return [
            await call("query", query="walrus"),
            await call("context_pack", query="walrus"),
            await call("memory"),
            await call("memory", key="pet"),
        ]

    for result in converse(conversation):
        text = result.content[0].text
        assert "Wally" in text and "--workspace" in text and "diary" not in text
    with Workspace.open(personal_root()) as personal:
        assert [proposal.item.key for proposal in personal.memory.pending()] == ["city"]
    assert not (home / ".anymo").exists()


def test_a_folder_without_a_workspace_takes_personal_proposals(root, monkeypatch):
    monkeypatch.chdir(root)
    result = converse(lambda call: call("memory_propose", key="k", value="v", personal=True))
    assert result.structured_content["store"] == "personal"
    assert os.listdir(root) == []
