"""The command, the console and a run get their prefix from one place."""

import html
import re

from agent_support import runner
from console_support import console_for
from support import run_json, write

SKILL = """name: tidy
description: Tidy the notes
permissions: [files.read]
steps:
  - tool: read_file
    arguments: {path: notes.md}
"""


def without_time(prefix):
    return re.sub(r"Time: .*", "", prefix)


def test_the_three_agree_and_list_skills(ws, model):
    ws.memory.save("db", "Runs on Postgres")
    write(ws.root, {".anymo/skills/tidy.yaml": SKILL})
    printed = run_json("prefix", cwd=ws.root)["text"]
    assert "# Skills\n- tidy: Tidy the notes\n" in printed
    with console_for(ws.root) as console:
        assert printed in html.unescape(console.get("/prefix"))
    model.script = ["Done."]
    run_id = runner(ws).run_task("hi").run_id
    assert without_time(ws.prefix(run_id)) == without_time(printed)
    assert "# Skills\nNone.\n" in ws.prefix(skills=[])
