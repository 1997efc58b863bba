"""Finds a project's rule files of which memory has never seen a rule."""

from collections.abc import Iterable
from pathlib import Path

from anymo.memory.items import Item
from anymo.memory.rule_files.finding import rule_files_under
from anymo.memory.triggers.cues import mark_of, rule_file_of

_FOLDERS_DEEP = 2  # A walk of the whole of a large project would take seconds.


def unimported_under(root: Path, revisions: Iterable[Item], *, at_any_depth: bool) -> list[str]:
    """Name such files. One that is empty, or repeats known rules, is left out."""
    deepest = None if at_any_depth else _FOLDERS_DEEP
    files = rule_files_under(root, in_a_project=True, deepest=deepest)
    if not files:
        return []
    from anymo.memory.rule_files import reading  # Slow to import.

    known = list(revisions)
    imported = set(map(rule_file_of, known))
    unread = [file for file in files if reading.source_name(file.path, root) not in imported]
    marks = set(map(mark_of, known))
    rules = reading.read(unread, root=root, boundary=root).rules
    new = (rule for rule in rules if mark_of(rule.content) not in marks)
    return list(dict.fromkeys(rule.source for rule in new if rule.source not in imported))
