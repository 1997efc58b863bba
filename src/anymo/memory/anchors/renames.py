"""Guesses what an anchor that has gone is called now."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from anymo.errors import GitError
from anymo.memory.anchors import records, scripts
from anymo.memory.anchors.records import Anchor
from anymo.memory.anchors.sightings import Sighting
from anymo.memory.anchors.source_code import Use, is_code, positions_of, use_between
from anymo.memory.anchors.survey import Survey, path_of, shape_at
from anymo.memory.anchors.trees import Deadline, WorkingTree

_SECONDS_FOR_EACH = 3.0
_SECONDS_IN_ALL = 30.0
_MOST_STEPS = 5  # Of a file that was moved again and again.
_MOST_NEW_FILES = 200
_MOST_FILES_OF_A_FOLDER = 5
_MOST_LINES = 50
_LONGEST_LINE = 500
_ALIKE = 0.6
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--relative")
_LOG = ("log", "--format=%H", "--no-show-signature", "--no-follow")
_WORD = re.compile(rb"[\w\x80-\xff]+")
_SCRIPT_WORD = re.compile(rb"\w(?:[\w:.-]*\w)?")


class Renames:
    """Asks git's diffs first, and then looks at the file in which the anchor was last seen."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._in_all = Deadline(_SECONDS_IN_ALL)
        self._tree = WorkingTree(root, self._in_all)
        self._deadline = self._in_all

    def of(self, anchor: Anchor, last: Sighting) -> str | None:
        """Return an anchor's likely new name, or None if there is none or no time to find it."""
        with suppress(TimeoutError):
            self._deadline = Deadline(min(_SECONDS_FOR_EACH, self._in_all.seconds_left() or 0))
            if anchor.kind in records.FILE_KINDS:
                return self._of_a_path(anchor, os.fsdecode(last.file))
            for name in self._of_a_name(anchor, last):
                if Survey(self._tree, [anchor._replace(name=name)], is_strict=False).found:
                    return name
        return None

    def _of_a_path(self, anchor: Anchor, last_file: str) -> str | None:
        """A folder or a glob has gone where one of its files has."""
        old = path_of(anchor)
        if anchor.kind == records.GLOB and re.search(r"[*?{]", old):
            old = re.split(r"[*?{]", old)[0].rpartition("/")[0]
        old = old.rstrip("/")
        if not old:
            return None
        for file in self._former_files(old, anchor, last_file):
            start = f"/{file}".find(f"/{old}")
            inside = file[start + len(old) :]
            new_file = self._moved(file) if start >= 0 else None
            if not (new_file and new_file.endswith(inside)):
                continue
            new = new_file.removesuffix(inside)
            if anchor.kind == records.MODULE:
                return new.removeprefix(file[:start]).replace("/", ".")
            if new != old:
                return new + path_of(anchor)[len(old) :]
        return None

    def _former_files(self, path: str, anchor: Anchor, last_file: str) -> Iterator[str]:
        """Yield a few of the files that were at a path, or under it."""
        if last_file:
            yield last_file
        start = "" if anchor.folder is not None else "**/"
        escaped = re.sub(r"[][*?\\]", r"\\\g<0>", path)
        specs = [f":(glob){start}{escaped}{ending}" for ending in ("", "/**", ".*")]
        options = (*_PLAIN, "--diff-filter=D", "--no-renames", "--name-only", "-z")
        listed = self._git("diff", *options, "HEAD", "--", *specs)
        listed = listed or self._git(*_LOG, "--format=", "-1", *options, "--", *specs)
        names = os.fsdecode(listed).lstrip("\n").split("\0")[:-1]
        yield from [name for name in names if name != last_file][:_MOST_FILES_OF_A_FOLDER]

    def _moved(self, file: str) -> str | None:
        name = file
        for _ in range(_MOST_STEPS):
            name = self._moved_once(name)
            if not name:
                break
            if self._tree.has(name):
                return name
        last_part = os.path.basename(file)
        listed = (path for path in self._tree.files if os.path.basename(path) == last_part)
        namesakes = list(filter(self._tree.has, listed))
        return namesakes[0] if len(namesakes) == 1 else None

    def _moved_once(self, file: str) -> str:
        content = self._git("cat-file", "blob", f"HEAD:./{file}")
        commits = ["HEAD"]
        if not content:
            commit = self._git(*_LOG, "-1", "--", f":(literal){file}").decode().strip()
            commits = [f"{commit}^", commit]
        options = (*_PLAIN, "-M", "--diff-filter=R", "--name-status", "-z")
        fields = os.fsdecode(self._git("diff", *options, *commits, "--")).split("\0")
        renamed = dict(zip(fields[1::3], fields[2::3], strict=False))
        return renamed.get(file) or self._new_file_like(content)

    def _new_file_like(self, content: bytes) -> str:
        """git sees no rename to a file that has not been added."""
        lines = set(content.splitlines())
        new = self._git("ls-files", "-z", "--others", "--exclude-standard") if lines else b""
        new_files = os.fsdecode(new).split("\0")[:-1]
        candidates = [(_ALIKE, "")]  # A file must be more alike than this.
        for path, data in self._tree.read(new_files[:_MOST_NEW_FILES]):
            others = set(data.splitlines())
            likeness = 2 * len(lines & others) / (len(lines) + len(others))
            candidates.append((likeness, path))
        _, best = max(candidates)
        return best

    def _of_a_name(self, anchor: Anchor, last: Sighting) -> Iterator[str]:
        name = anchor.name.encode()
        file = os.fsdecode(last.file)
        words = _SCRIPT_WORD if anchor.kind in records.SCRIPT_KINDS else _WORD
        only = [f":(literal){file}"] if file else [".", ":(exclude)*.md"]
        options = (*_PLAIN, "-U0", "--src-prefix=a/", "--dst-prefix=b/", f"-S{anchor.name}")
        patch = self._git("diff", *options, "HEAD", "--", *only)
        patch = patch or self._git(*_LOG, "-1", "-p", *options, "--", *only)
        yield from _replacements(name, patch, words)
        for _, data in self._tree.read([file] if file else []):
            if anchor.kind in records.SYMBOL_KINDS:
                matches = _WORD.finditer(data)
                alike = {m[0] for m in matches if shape_at(data, m.start(), m[0]) == last.shape}
                yield from _by_likeness(name, alike)[:1]
            elif not patch:
                defined = scripts.scripts_in(file, data)
                yield from difflib.get_close_matches(anchor.name, defined, n=1, cutoff=_ALIKE)

    def _git(self, *arguments: str) -> bytes:
        try:
            return self._deadline.git(self._root, *arguments)
        except GitError:  # There is no repository, or it does not know this.
            return b""


def _replacements(name: bytes, patch: bytes, words: re.Pattern[bytes]) -> list[str]:
    """The words that a patch puts in a name's place, the best attested first."""
    votes = Counter[bytes]()
    for removed, added in _hunks(patch):
        old_words = set(words.findall(b"\n".join(removed)))
        for line in [line for line in removed if name in line][:_MOST_LINES]:
            for position in list(positions_of(name, line))[:1]:
                before = line[:position]
                after = line[position + len(name) :]
                is_a_definition = use_between(before, after) == Use.DEFINES
                for new_line in added:
                    word = words.match(new_line, position) if new_line.startswith(before) else None
                    if word is None or word[0] in old_words:
                        continue
                    if new_line in (before + word[0] + after, line.replace(name, word[0])):
                        votes[word[0]] += 2
                    elif is_a_definition and _likeness(name, word[0]) >= _ALIKE:
                        votes[word[0]] += 1
    most = max(votes.values(), default=0)
    return _by_likeness(name, {word for word, count in votes.items() if count == most})[:3]


def _hunks(patch: bytes) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Yield the lines that each change of code removes and adds."""
    for of_a_file in patch.split(b"diff --git ")[1:]:
        header, *hunks = of_a_file.split(b"\n@@")
        if is_code(os.fsdecode(header.partition(b"\n")[0])):
            for hunk in hunks:
                lines = [line for line in hunk.split(b"\n") if len(line) <= _LONGEST_LINE]
                removed = [line[1:] for line in lines if line.startswith(b"-")]
                yield removed, [line[1:] for line in lines if line.startswith(b"+")]


def _by_likeness(name: bytes, words: set[bytes]) -> list[str]:
    ranked = sorted(words - {name}, key=lambda word: (-_likeness(name, word), word))
    return [word.decode("utf-8", "replace") for word in ranked]


def _likeness(name: bytes, word: bytes) -> float:
    return difflib.SequenceMatcher(None, name, word[:_LONGEST_LINE]).ratio()
