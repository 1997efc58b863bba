"""Runs a Windows program under Wine, with this checkout's Anymo on the PATH.

    python tests/windows/wine.py FOLDER PROGRAM [ARGUMENT]...

What is missing in FOLDER is built first: Windows Python, a Wine prefix, and for each checkout a
virtual environment that imports its source.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
GIT = CHECKOUT / "tests/windows/programs/git.py"
# pip reads markers for the host, so what only Windows needs is named here.
ONLY_ON_WINDOWS = ["colorama", "pywin32", "pywin32-ctypes", "tzdata"]
TOOLS = ["editables", "hatchling", "hypothesis", "pip", "pytest", "pytest-timeout"]
# Wheels written in Rust call this function, which Wine 8 lacks.
FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


def as_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def install_from_conda(folder, *packages):
    shutil.rmtree(folder, ignore_errors=True)
    options = ["-qy", "--no-pyc", "--platform", "win-64", "-c", "conda-forge"]
    env = {**os.environ, "CONDA_OVERRIDE_WIN": "10"}
    run("micromamba", "create", *options, "-p", folder, *packages, env=env)


def install_python(python):
    install_from_conda(python, "python=3.11")
    shutil.rmtree(python / "lib", ignore_errors=True)  # The host's layout, which would hide Lib.


def install_dependencies(python):
    site = python / "Lib" / "site-packages"
    shutil.rmtree(site)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    for_windows = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"]
    wanted = [
        "-c",
        "constraints.txt",
        ".[agent,console,documents,postgres]",
        *ONLY_ON_WINDOWS,
        *TOOLS,
    ]
    run(*pip, "--target", site, *for_windows, *wanted, cwd=CHECKOUT)
    for own in site.glob("anymo*"):
        shutil.rmtree(own)


def create_prefix(prefix):
    run("wine", "wineboot", "--init")
    run("wine", "winecfg", "-v", "win10")
    with tempfile.TemporaryDirectory() as scratch:
        exports = Path(scratch, "exports.def")
        exports.write_text(FORWARDER)
        library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
        run("ld", "-m", "i386pep", "--shared", "--entry", "0", "-o", library, exports)


def install_anymo(python, venv):
    options = ["--clear", "--system-site-packages", "--without-pip"]
    run("wine", python / "python.exe", "-m", "venv", *options, as_windows(venv))
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    pip = [venv / "Scripts" / "python.exe", "-m", "pip", "--isolated", "install", *offline]
    run("wine", *pip, "-e", as_windows(CHECKOUT))


def install_git(venv):
    make = (
        "import sys; from pip._vendor.distlib.scripts import ScriptMaker; "
        "maker = ScriptMaker(*sys.argv[1:]); maker.clobber = True; maker.make('git.py')"
    )
    folders = map(as_windows, (GIT.parent, venv / "Scripts"))
    run("wine", venv / "Scripts" / "python.exe", "-c", make, *folders)


def once(folder, step, *arguments, version=""):
    """Take a step unless it has left its mark in the folder, for this version of its inputs."""
    mark = folder / f".{step.__name__}"
    if not mark.exists() or mark.read_text() != version:
        print(f"{step.__name__.replace('_', ' ').capitalize()} in {folder}", file=sys.stderr)
        step(*arguments)
        mark.write_text(version)


def digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def main(cache, *command):
    for program in ("wine", "micromamba", "ld"):
        if not shutil.which(program):
            sys.exit(f"{program} is not installed. See docs/windows.md.")
    cache = Path(cache).resolve()
    python = cache / "python"
    prefix = cache / "prefix"
    venv = cache / f"venv-{digest(bytes(CHECKOUT))}"
    programs = [venv / "Scripts", python, python / "Library" / "bin"]
    os.environ.update(
        WINEPREFIX=str(prefix),
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=",
        WINEPATH=";".join(map(as_windows, programs)),
        PYTEST_DEBUG_TEMPROOT=as_windows(cache),  # On Z:, the host's git and Wine agree on paths.
        LC_ALL="C.UTF-8",  # For file names. Windows programs get the code pages 1252 and 437.
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each process would compile anew.
    cache.mkdir(parents=True, exist_ok=True)
    pins = digest((CHECKOUT / "constraints.txt").read_bytes())
    once(python, install_python, python)
    once(python, install_dependencies, python, version=pins)
    once(prefix, create_prefix, prefix)
    once(venv, install_anymo, python, venv)
    once(venv, install_git, venv, version=digest(GIT.read_bytes()))
    os.execvp("wine", ["wine", *command])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
