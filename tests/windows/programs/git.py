#!python
"""A git.exe for Wine, which hands its arguments and streams to the host's git.

Wine can start a program of the host, but can neither wait for it nor give it a pipe.
"""

import _winapi
import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_unix_name = ctypes.CDLL("kernel32").wine_get_unix_file_name
_unix_name.restype = ctypes.c_char_p


def on_the_host(word):
    if word[1:3] == ":\\":
        word = _unix_name(word[:3]).decode() + "/" + word[3:].replace("\\", "/")
    return shlex.quote(word)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    there = on_the_host(scratch)
    (folder / "in").write_bytes(sys.stdin.buffer.read() if "--batch" in str(sys.argv) else b"")
    script = (
        f"cd {on_the_host(os.getcwd())}\n"
        f"HOME={there} git {' '.join(map(on_the_host, sys.argv[1:]))} "
        f"<{there}/in >{there}/out 2>{there}/errors\n"
        f"echo $? >{there}/ending; mv {there}/ending {there}/status\n"
    )
    (folder / "script").write_bytes(script.encode())
    line = subprocess.list2cmdline([r"Z:\bin\sh", _unix_name(str(folder / "script")).decode()])
    _winapi.CreateProcess(None, line, None, None, False, 0, None, None, subprocess.STARTUPINFO())
    while not (folder / "status").exists():
        time.sleep(0.01)
    sys.stdout.buffer.write((folder / "out").read_bytes())
    sys.stderr.buffer.write((folder / "errors").read_bytes())
    status = int((folder / "status").read_text())
sys.exit(status)
