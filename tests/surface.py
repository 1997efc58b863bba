"""Usage: surface.py. Writes docs/commands.md, and adds what is new to tests/surface.txt.

It refuses to add anything while a pinned promise is broken. pins/rules.py says what counts as a
break, and how to record a compatible change of a default.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from pins import command_line, fields, python_api, rules, scenarios, servers
from pins.recorder import Recorder

TOP = Path(__file__).resolve().parents[1]
REFERENCE = TOP / "docs/commands.md"
PINNED = TOP / "tests/surface.txt"

# The slowest come first, so that the threads finish together.
_SCENARIOS = [
    scenarios.agent_and_skills,
    scenarios.swarm,
    scenarios.sync_and_transfer,
    servers.hooks,
    scenarios.memory,
    scenarios.search_and_runs,
    scenarios.runtime,
    scenarios.status,
    scenarios.doctor,
    scenarios.users,
    servers.mcp_server,
    servers.mcp_over_http,
    servers.console,
]
# These need anvil or PostgreSQL, so they run apart. Each owns the lines that start like this.
WITH_A_SERVER = {
    scenarios.anchor: ("json anchor ", "json operator show "),
    scenarios.shared_log: (
        "json log ",
        "json status gives log.member",
        "json status gives log.server",
    ),
}
_KEPT_VARIABLES = ("PATH", "CI", "LANG", "LC_ALL", "TMPDIR")


def read_pins(path=PINNED):
    """Return the pinned lines as a set."""
    return set(path.read_text("utf-8").splitlines())


def surface():
    """Return one line for each thing that a program may rely on, apart from WITH_A_SERVER's."""
    with _scratch_folder() as folder, ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        playing = [pool.submit(_play, scenario, folder) for scenario in _SCENARIOS]
        found = {*command_line.lines(), *python_api.lines(_new_root(folder, "python"))}
        for future in playing:
            found |= future.result()
    return fields.without_repeats(found)


def surface_with_a_server(scenario):
    """Return the lines that one of WITH_A_SERVER owns. It skips if its server is missing."""
    with _scratch_folder() as folder:
        found = _play(scenario, folder)
    return owned_by(scenario, fields.without_repeats(found))


def owned_by(scenario, lines):
    """Return those of the lines that only this one of WITH_A_SERVER can find."""
    return {line for line in lines if line.startswith(WITH_A_SERVER[scenario])}


@contextmanager
def _scratch_folder():
    """Nothing run inside sees the user's home, keychain or settings, or downloads a model."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / "home").mkdir()
        environment = {
            **{name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ},
            "HOME": str(folder / "home"),
            # The commands must run this checkout's source, even if another is installed.
            "PYTHONPATH": os.pathsep.join([str(TOP / "src"), str(TOP / "tests")]),
            "PYTHON_KEYRING_BACKEND": "pins.keychain.Forgetful",
            "HF_HUB_OFFLINE": "1",
        }
        with mock.patch.dict(os.environ, environment, clear=True):
            yield folder


def _new_root(folder, name):
    root = folder / name / "project"
    root.mkdir(parents=True)
    return root


def _play(scenario, folder):
    recorder = Recorder(_new_root(folder, scenario.__name__))
    scenario(recorder)
    return recorder.lines


def pin(found, path=PINNED):
    """Add what is new to the file, or exit without changing it if something is broken."""
    pinned = read_pins(path)
    if broken := rules.breaks(pinned, found):
        sys.exit("\n".join(["This would break programs written against a release.", *broken]))
    lines = sorted(pinned | rules.additions(pinned, found))
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def main():
    REFERENCE.write_text(command_line.reference(), "utf-8")
    found = surface()
    for scenario in WITH_A_SERVER:
        try:
            found |= surface_with_a_server(scenario)
        except pytest.skip.Exception as reason:
            print(f"The {scenario.__name__} scenario was left out: {reason}", file=sys.stderr)
            found |= owned_by(scenario, read_pins())
    pin(found)


if __name__ == "__main__":
    main()
