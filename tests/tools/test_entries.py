import pytest
from support import write

from anymo.tools.runtimes import load_runtimes, subjects_of

GOOD = {
    "runtimes.toml": '[runtimes.good]\ncommand = ["true"]\n',
    "mcp.toml": '[servers.good]\ncommand = "true"\n',
}


@pytest.mark.parametrize(
    ("file", "table", "fields", "ending"),
    [
        ("runtimes.toml", "[runtimes.bad]", 'command = "true"', "got `str` - at `command`"),
        ("runtimes.toml", "[runtimes.bad]", "timeout = 1", "missing required field `command`"),
        ("runtimes.toml", "[runtimes.bad]", 'command = ["{task}"]', 'use "$ANYMO_TASK"'),
        ("runtimes.toml", "[runtimes.-bad]", 'command = ["true"]', "at its name"),
        ("mcp.toml", "[servers.bad]", 'command = "true"\narg = []', "unknown field `arg`"),
        ("mcp.toml", "[servers.b__d]", 'command = "true"', "at its name"),
    ],
)
def test_an_error_names_the_entry_at_fault(ws, file, table, fields, ending):
    write(ws.root, {f".anymo/{file}": f"{GOOD[file]}{table}\n{fields}"})
    (problem,) = ws.status()["problems"]
    assert problem.startswith(f".anymo/{file}, in {table}: ") and problem.endswith(ending)


def test_the_bytes_that_trust_was_recorded_for_stay_the_same(root):
    write(root, {".anymo/runtimes.toml": GOOD["runtimes.toml"]})
    assert subjects_of(load_runtimes(root))[0].content == (
        b'{"runtimes":{"good":{"command":["true"],"env":{},"pass_env":[],"timeout":1800}},'
        b'"test":null}'
    )
