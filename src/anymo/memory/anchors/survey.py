"""Looks for many anchors in one pass over a project's files."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from anymo.errors import InputError
from anymo.memory.anchors import records, scripts
from anymo.memory.anchors.records import Anchor
from anymo.memory.anchors.source_code import Use, use_of
from anymo.memory.anchors.trees import Tree
from anymo.memory.triggers import globs

_SHAPE_BYTES = 300


class Place(NamedTuple):
    """Where an anchor was found."""

    file: str
    shape: int = 0  # For a symbol, its `shape_at`.


class Survey:
    """The search of one tree. A definition must be beyond doubt if it `is_strict`.

    Attributes:
        found: Where each anchor is.
        is_whole: Whether it ended in time, so that what was not found is not there.
    """

    def __init__(self, tree: Tree, anchors: Iterable[Anchor], *, is_strict: bool) -> None:
        self.found: dict[Anchor, Place] = {}
        self.is_whole = True
        self._tree = tree
        self._definition = Use.DEFINES if is_strict else Use.MAY_DEFINE
        wanted = set(anchors)
        try:
            self._find_paths(_of_kinds(wanted, records.PATH, records.MODULE))
            self._find_globs(_of_kinds(wanted, records.GLOB))
            self._find_scripts(_of_kinds(wanted, *records.SCRIPT_KINDS))
            self._find_symbols(_of_kinds(wanted, *records.SYMBOL_KINDS))
        except TimeoutError:
            self.is_whole = False

    def _find_paths(self, anchors: Collection[Anchor]) -> None:
        if not anchors:
            return
        by_path: dict[str, list[Anchor]] = defaultdict(list)
        for anchor in anchors:
            by_path[path_of(anchor)].append(anchor)
        last_parts = {path.rpartition("/")[2] for path in by_path}
        for file in self._tree.files:
            for path, is_from_the_root in _names_of(file, last_parts):
                self._tree.deadline.check()
                for anchor in by_path.get(path, ()):
                    fits = is_from_the_root or anchor.folder is None
                    if fits and anchor not in self.found and self._tree.has(file):
                        self.found[anchor] = Place(file)

    def _find_globs(self, anchors: Collection[Anchor]) -> None:
        if not anchors:
            return
        files = [(globs.folded(file), file) for file in self._tree.files]
        for anchor in anchors:
            for pattern in _patterns_of(anchor):
                self._tree.deadline.check()
                piece = globs.anchor_of(pattern)
                for folded, file in files:
                    if piece in folded and globs.matches(pattern, folded) and self._tree.has(file):
                        self.found[anchor] = Place(file)
                        break

    def _find_scripts(self, anchors: Collection[Anchor]) -> None:
        if not anchors:
            return
        kinds = {anchor.kind for anchor in anchors}
        files = self._tree.files
        manifests = (file for file in files if scripts.kind_of_scripts_in(file) in kinds)
        for file, data in self._tree.read(filter(self._tree.has, manifests)):
            kind = scripts.kind_of_scripts_in(file)
            defined = scripts.scripts_in(file, data)
            for anchor in anchors:
                is_its_file = anchor.kind == kind and anchor.folder in (None, _folder_of(file))
                if is_its_file and scripts.defines(anchor.name, defined, file):
                    self.found.setdefault(anchor, Place(file))

    def _find_symbols(self, anchors: Collection[Anchor]) -> None:
        if not anchors:
            return
        wanted: dict[bytes, dict[Anchor, Use]] = defaultdict(dict)
        for anchor in anchors:
            needed = self._definition if anchor.kind == records.DEFINITION else Use.USES
            wanted[anchor.name.encode()][anchor] = needed
        for file, data, words in self._tree.code_with(wanted):
            for word in words:
                use, position = use_of(word, file, data, max(wanted[word].values()))
                for anchor in [anchor for anchor, needed in wanted[word].items() if use >= needed]:
                    self.found[anchor] = Place(file, shape_at(data, position, word))
                    del wanted[word][anchor]
                if not wanted[word]:
                    del wanted[word]
            if not wanted:
                return


def path_of(anchor: Anchor) -> str:
    """Return what an anchor of a file names, with the folder that it starts in."""
    name = anchor.name.replace(".", "/") if anchor.kind == records.MODULE else anchor.name
    return f"{anchor.folder}/{name}" if anchor.folder else name


def shape_at(data: bytes, position: int, word: bytes) -> int:
    """Return a checksum of a symbol's line and the next, which renaming the symbol leaves alone."""
    before = data[max(position - _SHAPE_BYTES, 0) : position].rpartition(b"\n")[2]
    end = position + len(word)
    lines = data[end : end + _SHAPE_BYTES].split(b"\n")[:2]
    return zlib.crc32(b"\n".join([before, *lines]).replace(word, b""))


def _of_kinds(anchors: Iterable[Anchor], *kinds: str) -> list[Anchor]:
    return [anchor for anchor in anchors if anchor.kind in kinds]


def _names_of(file: str, last_parts: set[str]) -> Iterator[tuple[str, bool]]:
    """Yield the ways to write a file or a folder above it, and whether each starts at the root.

    With its folder, a file may be written without its ending, as an import does.
    """
    parts = file.split("/")
    stem = parts[-1].rpartition(".")[0]
    for depth, last in [*enumerate(parts), (len(parts) - 1, stem)]:
        if last in last_parts:
            is_whole = last == parts[depth]
            for start in range(depth + 1 if is_whole else depth):
                yield "/".join([*parts[start:depth], last]), start == 0


def _patterns_of(anchor: Anchor) -> list[str]:
    glob = path_of(anchor) if anchor.folder is not None else f"**/{anchor.name}"
    try:
        return globs.alternatives(globs.folded(glob))
    except InputError:
        return []


def _folder_of(file: str) -> str:
    return file.rpartition("/")[0]
