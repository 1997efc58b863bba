"""The command lines of Anymo, qmd and basic-memory, each with a home folder of its own."""

import json
import tempfile
from pathlib import Path

from speed import ANYMO

from peers.harness import isolated, output
from peers.installs import BASIC_MEMORY, NODE, QMD, installed


class Anymo:
    name = "Anymo"

    def __init__(self, scratch: Path, root: Path | None = None) -> None:
        self.root = root or Path(tempfile.mkdtemp(dir=scratch))
        home = Path(tempfile.mkdtemp(dir=scratch))
        self.command = [*isolated(home, f"ANYMO_WORKSPACE={self.root}"), ANYMO]

    def ingest(self, notes: Path) -> list[object]:
        return [*self.command, "memory", "import", notes, "--approve"]

    def search(self, text: str) -> list[object]:
        return [*self.command, "query", "--json", text]

    def found(self, text: str) -> list[str]:
        hits = json.loads(output(*self.search(text)))["results"]
        return [hit["path"] or f"{hit['ref']}.md" for hit in hits]


class Qmd:
    name = "qmd, lexical"

    def __init__(self, scratch: Path) -> None:
        home = Path(tempfile.mkdtemp(dir=scratch))
        self.node = [*isolated(home), installed(NODE) / "bin/node"]
        self.package = installed(QMD) / "node_modules/@tobilu/qmd"
        # Naming an index keeps it from a .qmd folder above the current one.
        self.command = [*self.node, self.package / "bin/qmd", "--index", "peers"]

    def ingest(self, folder: Path) -> list[object]:
        return [*self.command, "collection", "add", folder, "--name", "all", "--mask", "**/*"]

    def search(self, text: str) -> list[object]:
        return [*self.command, "search", "--format", "json", "-n", 10, text]

    def found(self, text: str) -> list[str]:
        hits = json.loads(output(*self.search(text)))
        return [hit["file"].removeprefix("qmd://all/").partition("?")[0] for hit in hits]


class BasicMemory:
    name = "basic-memory, lexical"

    def __init__(self, scratch: Path) -> None:
        home = isolated(
            Path(tempfile.mkdtemp(dir=scratch)),
            "BASIC_MEMORY_NO_PROMOS=1",  # Its switch for telemetry too.
            "BASIC_MEMORY_AUTO_UPDATE=false",
            "BASIC_MEMORY_DEFAULT_SEARCH_TYPE=text",
            "HF_HUB_OFFLINE=1",
            "LITELLM_LOCAL_MODEL_COST_MAP=True",
        )
        self.command = [*home, installed(BASIC_MEMORY) / "bin/basic-memory"]

    def ingest(self, notes: Path) -> list[object]:
        # Without --no-wait it would also embed. This step, which makes its database, is not timed.
        output(*self.command, "project", "add", "all", notes, "--local", "--default", "--no-wait")
        return [*self.command, "reindex", "--search", "--project", "all"]

    def search(self, text: str) -> list[object]:
        return [*self.command, "tool", "search-notes", "--json", "--local", text]

    def found(self, text: str) -> list[str]:
        return [hit["file_path"] for hit in json.loads(output(*self.search(text)))["results"]]
