"""The peers' pinned releases, each in its own folder of the cache, and their sizes."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import releases
import size
from targets import Row

from peers.harness import output

QMD = "@tobilu/qmd@2.8.3"
SEMBLE = "semble==0.7.0"
BASIC_MEMORY = "basic-memory==0.24.1"
EVENTSOURCING = "eventsourcing==9.5.6"
LANGGRAPH = "langgraph-checkpoint-sqlite==3.1.2"
MEM0 = "mem0ai==2.2.1"
# mem0 searches by keyword too only if these are there.
WITH_MEM0 = ("fastembed==0.10.0", "qdrant-client==1.21.0", "spacy==3.8.21")
SPACY_MODEL = "spacy-model-en_core_web_sm=3.8.0"
# Newer than Anymo needs, so the machine may lack them.
NODE, PYTHON = "nodejs=22", "python=3.12"


def installed(pin: str) -> Path:
    folder = releases.CACHE / "peers" / pin.replace("/", "-").replace("=", "-")
    if (done := folder / ".installed").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    if pin in (NODE, PYTHON):
        output("micromamba", "create", "-qy", "-p", folder, *channel, pin)
    elif pin == SPACY_MODEL:  # Without Python, its package lands in the folder itself.
        output("micromamba", "create", "-qy", "-p", folder, *channel, "--no-deps", pin)
    elif pin == QMD:
        path = f"PATH={installed(NODE) / 'bin'}:{os.environ['PATH']}"
        quiet = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-update-notifier"]
        output("env", path, "npm", "install", "--prefix", folder, *quiet, pin)
    else:
        python = installed(PYTHON) / "bin/python" if pin == BASIC_MEMORY else sys.executable
        output(python, "-m", "venv", "--without-pip", folder)
        pins = (pin, *WITH_MEM0) if pin == MEM0 else (pin,)
        output(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *pins)
    done.touch()
    return folder


def megabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure(data: Path) -> Iterator[Row]:
    yield Row("Install, MB: Anymo", size.measure(data)[0].value, detail="without Python or Node")
    for pin in (QMD, SEMBLE, BASIC_MEMORY, EVENTSOURCING, LANGGRAPH):
        models = megabytes(installed(pin) / "node_modules/@node-llama-cpp")
        detail = f"{models:.0f} of them llama.cpp's builds" if models else ""
        yield Row(f"Install, MB: {pin}", megabytes(installed(pin)), detail=detail)
