import re

import pytest
from support import run_json, stored_bytes, write


def test_a_runs_prefix_is_frozen_and_later_memory_comes_with_the_turn(ws, root):
    ws.memory.save("identity", "I am Scout.\nI map caves.", type="agent-identity")
    ws.memory.save("persona", "Dry wit.", type="agent-persona")
    ws.memory.save("city", "Oslo")
    run = ws.runs.start("t")
    frozen = ws.prefix(run.id, skills=["deploy: ship it"])
    headings = ["Memory index", "Identity", "Persona", "Skills", "Tools", "Environment"]
    assert re.findall(r"(?m)^# (.*)", frozen) == headings
    assert "I am Scout.\nI map caves." in frozen
    assert ws.turn_context(run.id) == ""

    ws.memory.save("city", "Lisbon")
    ws.memory.propose("unreviewed", "zebrabase")
    (root / ".anymo/memory.db").unlink()
    assert run_json("prefix", run.id[:6], cwd=root)["text"] == ws.prefix(run.id) == frozen
    turn = run_json("prefix", run.id, "--turn", cwd=root)["text"]
    assert turn == "# Memory approved during this run\n[city](user/project-city.md)\nLisbon\n"
    assert "Lisbon" in ws.prefix(ws.runs.start("next").id)
    assert "Oslo" not in repr(ws.runs.events(run.id))


@pytest.mark.parametrize("revoke", ["undo", "forget"])
def test_what_is_taken_back_leaves_the_prefix(ws, root, revoke):
    ws.memory.save("kept", "stays")
    ws.memory.save("persona", "zqxwit", type="agent-persona")
    run = ws.runs.start("t")
    assert ws.prefix(run.id).count("zqxwit") == 2
    getattr(ws.memory, revoke)("persona")
    assert "zqxwit" not in ws.prefix(run.id)
    assert "stays" in ws.prefix(run.id)
    assert (b"zqxwit" in stored_bytes(root)) == (revoke == "undo")


@pytest.mark.parametrize(("count", "words"), [(200, 1), (250, 1), (150, 40)])
def test_the_index_is_cut_on_load_and_search_finds_the_rest(ws, tmp_path, count, words):
    write(
        tmp_path / "notes", {f"{n:03}.md": f"fact{n}x " + "数据库 " * words for n in range(count)}
    )
    ws.memory.import_folder(tmp_path / "notes", approve=True)
    index = ws.prefix().split("# Memory index\n")[1].split("\n\n")[0]
    listed = index.count("\n- [") + 1
    assert len(index.splitlines()) <= 200
    assert len(index.encode()) <= 25_000
    assert listed == 200 if count == 200 else f"({count - listed} more left out" in index
    assert len((ws.root / ".anymo/memory/MEMORY.md").read_text().splitlines()) == count
    assert ws.query("fact0x")[0].ref == "000"
