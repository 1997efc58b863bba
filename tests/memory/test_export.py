import pytest
from git_support import Person
from support import write

from anymo import Workspace
from anymo.memory.items import content_of


def test_an_export_reads_back_whole(ws, root, tmp_path):
    ws.memory.save("a/b: c", "---\nTwo\n\nlines", title="T: x", description="D", always=True)
    ws.memory.save("A b c", "Same slug", paths=["**/*.{a,b}"], commands=["git push"], when=["no"])
    ws.memory.save("A b c", "Other namespace", namespace="user", type="user-private")
    ws.memory.save("persona", "Dry", type="agent-persona")
    ws.memory.save("???", "No words in its key")
    ws.memory.propose("idea", "Not approved")
    write(tmp_path / "out", {"persona.md": "Someone's own file"})
    for _ in range(2):
        assert Person(root).json("memory", "export", tmp_path / "out")["exported"] == 5
    assert (tmp_path / "out/persona.md").read_text() == "Someone's own file"
    (tmp_path / "out/persona.md").unlink()
    (tmp_path / "new").mkdir()
    with Workspace.open(tmp_path / "new") as new:
        assert new.memory.import_folder(tmp_path / "out", approve=True).skipped == {}
        assert list(map(content_of, new.memory.list())) == list(map(content_of, ws.memory.list()))


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")],
)
def test_one_section_is_kept_current_and_the_rest_is_left_alone(ws, root, encoding, newline):
    me = Person(root)
    file = root / "AGENTS.md"
    own = f"# Our café{newline}Be kind to the café's régulars.{newline}"
    file.write_bytes(own.encode(encoding))
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    ws.memory.save("undo", "Old\n<!-- anymo:end -->", paths=["db/**"])
    ws.memory.save("home", "zqx street", type="user-private")
    me.save("tone", "zqx brief", "--personal")
    assert me.json("memory", "export", "--to", "CLAUDE.md")["omitted"] == 1
    file.write_bytes((file.read_bytes().decode(encoding) + "After").encode(encoding))
    ws.memory.save("undo", "New")
    me.json("memory", "export", "--to", "AGENTS.md")
    text = file.read_bytes().decode(encoding)
    assert text.startswith(own) and text.endswith(f"-->{newline}After")
    assert f"- **undo** (for `db/**`): New{newline}" in text
    assert "Old" not in text and "zqx" not in text and (root / "CLAUDE.md").is_symlink()


def test_broken_marks_change_nothing(ws, root):
    write(root, {"AGENTS.md": "<!-- anymo:begin -->\nMine"})
    assert "Nothing was changed" in Person(root).run("memory", "export", "--to", "AGENTS.md").stderr
    assert (root / "AGENTS.md").read_text() == "<!-- anymo:begin -->\nMine"
