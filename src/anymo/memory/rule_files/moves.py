"""Follows a rule file that has been renamed, or moved with its folder, since it was imported."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from msgspec.structs import replace

from anymo.memory.items import Content
from anymo.memory.rule_files.formats import rule_file_at
from anymo.memory.rule_files.lineage import Lineage
from anymo.memory.rule_files.reading import Reading, source_name
from anymo.memory.triggers.cues import mark_of


def followed(
    lineages: list[Lineage], *, reading: Reading, others: Reading, root: Path
) -> list[Lineage]:
    """Return the lineages, each with the name that its file has now.

    An item keeps the name that it was imported under, since a move alone proposes nothing.

    Args:
        lineages: All that came from rule files.
        reading: The files that are imported. Only these can be a file's successor.
        others: The project's other rule files.
        root: The project's root.
    """
    by_source = defaultdict(list)
    for lineage in lineages:
        by_source[lineage.source].append(lineage)
    successors = _Successors(lineages, reading)
    emptied = set(others.sources) - {rule.source for rule in others.rules}
    names: dict[str, str | None] = {}
    for source in by_source.keys() - set(reading.sources):
        path = root / os.path.expanduser(source)
        if os.path.islink(path):  # As CLAUDE.md is, once AGENTS.md has taken its place.
            names[source] = source_name(Path(os.path.realpath(path)), root)
        elif source in emptied or not os.path.exists(path):
            names[source] = successors.of(by_source[source], with_its_folder=_folder_is_gone(path))
    return [replace(each, source=names.get(each.source) or each.source) for each in lineages]


class _Successors:
    """Tells which of the files that are imported has taken over another's rules."""

    def __init__(self, lineages: list[Lineage], reading: Reading) -> None:
        known = {mark for lineage in lineages for mark in lineage.marks}
        self._by_mark: dict[str, str] = {}
        self._new_by_text: dict[str, str] = {}
        for rule in reading.rules:
            mark = mark_of(rule.content)
            self._by_mark.setdefault(mark, rule.source)
            if mark not in known:
                self._new_by_text.setdefault(_without_globs(rule.content), rule.source)

    def of(self, lineages: list[Lineage], *, with_its_folder: bool) -> str | None:
        """Return the file that has at least half of a file's rules, if one does."""
        texts = [each.last_text for each in lineages if each.last_read.value is not None]
        votes = Counter[str]()
        for text in texts:
            source = self._by_mark.get(mark_of(text))
            if source is None and with_its_folder:
                source = self._new_by_text.get(_without_globs(text))
            if source:
                votes[source] += 1
        if not votes:
            return None
        source, count = votes.most_common(1)[0]
        return source if 2 * count >= len(texts) else None


def _folder_is_gone(path: Path) -> bool:
    file = rule_file_at(path, is_likely=True)
    return file is not None and not os.path.isdir(file.folder)


def _without_globs(content: Content) -> str:
    return mark_of(replace(content, paths=()))
