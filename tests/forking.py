"""Runs a command in a process of its own, forked from one that has done the slow imports.

The suite runs thousands of commands, and importing took most of their time. A hook, and a command
whose surroundings would change how Python starts, still get a new interpreter.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMP", "LD_")
_SECONDS = 120
_CAN_FORK = sys.platform == "linux"


def _start_up_settings(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


_USUAL = _start_up_settings(os.environ)


def start_server():
    """Start the process to fork from, before any test has changed the environment."""
    if not _CAN_FORK:
        return
    forkserver.set_forkserver_preload(["forking", "preloaded"])
    # Python 3.11 does not pass it our sys.path.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
        forkserver.ensure_running()


def can_run(arguments, env):
    return _CAN_FORK and arguments[:1] != ["hook"] and _start_up_settings(env) == _USUAL


def run(arguments, *, cwd, env, input=None):
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("in", "out", "err")]
        for path, text in zip(streams, (input or "", "", ""), strict=True):
            path.write_bytes(text.encode("utf-8", "replace"))
        given = (arguments, cwd or os.getcwd(), env, streams)
        child = multiprocessing.get_context("forkserver").Process(target=_become, args=given)
        child.start()
        child.join(_SECONDS)
        if child.is_alive():
            child.kill()
            raise subprocess.TimeoutExpired(arguments, _SECONDS)
        output, errors = (path.read_text("utf-8", "replace") for path in streams[1:])
    return subprocess.CompletedProcess(arguments, child.exitcode, output, errors)


def _become(arguments, cwd, env, streams):
    from anymo.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: os.fspath(value) for name, value in env.items()})
    for number, path in enumerate(streams):
        opened = os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.close(opened)
    sys.stdin = open(0, encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    sys.argv = ["anymo", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()
