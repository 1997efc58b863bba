"""The memories that a coding client already has from its own files, found without reading those.

What the files held is kept with their stamps, so they are read again only after a change.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from anymo.errors import AnymoError
from anymo.memory.triggers.cues import Cue
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.storage.stamps import Snapshot, is_settled, stat_all


class _Record(msgspec.Struct, frozen=True):
    snapshot: bytes
    marks: set[str]


def ids_loaded_by(
    client: str, cues: Sequence[Cue], *, root: Path, folder: str, state: StateFolder
) -> set[str]:
    """Return the ids of the imported rules that the client loads, just as memory has them.

    Args:
        client: "claude-code", "codex" or "cursor".
        cues: Those of the items from rule files.
        root: The project's root.
        folder: Where the client works.
        state: Where the record is kept.
    """
    sources = sorted({cue.text for cue in cues})
    # Only Codex loads other files when it is started in a folder.
    has_a_folder = client == "codex" and folder.isprintable()
    started_in = Path(os.path.realpath(root / folder)) if has_a_folder else root
    question = os.fsencode("\0".join([str(root), str(started_in), *sources]))
    file = state.path / f"rules-of-{client}.cache"
    record = _record_in(file)
    if record is None or not Snapshot.holds(record.snapshot, root, question):
        from anymo.memory.rule_files.loading import marks_loaded_by  # Slow to import.

        looked_at = time.time_ns()
        marks, paths = marks_loaded_by(client, root=root, folder=started_in, sources=sources)
        snapshot = _snapshot(root, sorted(map(str, paths)), question, looked_at)
        record = _Record(snapshot, marks)
        with suppress(AnymoError, OSError):  # Then the files are read again next time.
            write_atomically(state.ensure() / file.name, msgspec.msgpack.encode(record), sync=False)
    return {cue.id for cue in cues if cue.pattern in record.marks}


def _record_in(file: Path) -> _Record | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=_Record)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _snapshot(root: Path, paths: list[str], question: bytes, looked_at: int) -> bytes:
    """It is empty, and never holds, if a file may have changed while it was read."""
    snapshot = Snapshot(question)
    for path, found in zip(paths, stat_all(root, paths), strict=True):
        if not is_settled(found, looked_at):
            return b""
        snapshot.add(path, found)
    return snapshot.encode()
