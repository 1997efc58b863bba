"""Public releases used as corpora, fetched with pip or npm and checked by SHA-256."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

CACHE = platformdirs.user_cache_path("anymo-benchmarks")
DJANGO = {
    "registry": "pypi",
    "name": "django",
    "version": "5.2.7",
    "sha256": "e0f6f12e2551b1716a95a63a1366ca91bbcd7be059862c1b18f989b1da356cdd",
}


def labelled(data: Path) -> list[dict[str, Any]]:
    """The releases under DATA/code, each with its labelled queries."""
    found = [json.loads(path.read_bytes()) for path in sorted((data / "code").glob("*.json"))]
    if not found:
        sys.exit(f"No query sets in {data / 'code'}; docs/benchmarks.md describes the data folder.")
    return found


def unpacked(release: dict[str, Any]) -> Path:
    """The release's top folder, downloaded on first use."""
    name, version = release["name"], release["version"]
    folder = CACHE / f"{name}-{version}"
    if folder.is_dir():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name]
    command = {"pypi": [*pip, f"{name}=={version}"], "npm": ["npm", "pack", f"{name}@{version}"]}
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        subprocess.run(command[release["registry"]], cwd=scratch, check=True, capture_output=True)
        (archive,) = Path(scratch).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != release["sha256"]:
            sys.exit(f"{archive.name} does not have the pinned SHA-256.")
        with tarfile.open(archive) as tar:
            tar.extractall(Path(scratch, "top"), filter="data")
        (top,) = Path(scratch, "top").iterdir()
        shutil.move(top, folder)
    return folder
