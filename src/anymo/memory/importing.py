"""Reads notes and rule files into memory. It never changes those files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import AccessError, InputError
from anymo.memory import events
from anymo.memory.corrections import completed
from anymo.memory.items import MAX_VALUE_BYTES, TRIGGERS, Content, Revision, Slot, risks_of
from anymo.memory.markdown import format as markdown
from anymo.memory.markdown import notes
from anymo.memory.markdown.layout import INDEX_FILE
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.session import WriteSession
from anymo.memory.triggers.unmatched import notices_for
from anymo.safety.contained import ContainedFolder
from anymo.safety.redact import mask_secrets
from anymo.safety.risks import risks_in_words
from anymo.safety.threats import find_threat
from anymo.storage.sites import Site
from anymo.storage.stray_copies import CONFLICT_COPY, is_conflict_copy

if TYPE_CHECKING:  # Hooks pay for each import, and need none of these.
    from anymo.memory.rule_files.proposing import Outcome
    from anymo.memory.rule_files.reading import Reading

_NOTE_ENDINGS = (".md", ".markdown")
_OBSIDIAN_FOLDERS = {".trash": "it is Obsidian's trash", ".obsidian": "it is Obsidian's settings"}
_BATCH = 500  # Notes in one write, so that the lock is not held for long.


class Imported(msgspec.Struct):
    """What an import did.

    Attributes:
        added: How many notes, rules and removals were proposed or approved.
        unchanged: How many were known already.
        skipped: The files that were passed over, each with the reason.
        notices: Sentences about frontmatter that is not YAML, triggers that will not work as they
            were written, and the risks of notes that were approved.
        rule_files: The files that were split into rules.
        changed: How many of `added` are new versions of rules.
        removed: How many of `added` remove a rule that its file no longer has.
    """

    added: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = {}
    notices: list[str] = []
    rule_files: list[str] = []
    changed: int = 0
    removed: int = 0


def import_folder(
    store: MemoryDatabase, path: Path, *, namespace: str | None, approve: bool, allow_threat: bool
) -> Imported:
    """Add the rules and notes of a file or a folder to a store, as proposals or approved."""
    from anymo.memory.import_encodings import extra_encodings_of
    from anymo.memory.rule_files import proposing, selecting

    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {path}.")
    path = _with_real_folders(path)
    home = store.place.state.path.parent
    root = Site(home, home).following(path).root
    extra_encodings = extra_encodings_of(root)
    rules = selecting.rules_at(path, root, extra_encodings)
    outcome = proposing.Outcome()
    if rules.reading.rules or (rules.reading.sources and store.exists):
        request = proposing.Request(
            reading=rules.reading,
            project=selecting.other_rules_of_the_project(rules, path, root, extra_encodings),
            root=root,
            namespace=namespace,
            approve=approve,
            allow_threat=allow_threat,
        )
        outcome = store.write(partial(proposing.bring_in_step, request=request))
    report = _report_of(rules.reading, outcome)
    globs = [glob for rule in rules.reading.rules for glob in rule.content.paths]

    folder = path if path.is_dir() else path.parent
    files = [] if rules.is_all else _notes_at(path, rules.reading)
    usable = _usable_notes(
        folder,
        files,
        report,
        namespace=namespace,
        allow_threat=allow_threat,
        extra_encodings=extra_encodings,
    )
    while batch := list(islice(usable, _BATCH)):
        done = store.write(partial(_add, batch=batch, approve=approve, allow_threat=allow_threat))
        report.added += done.added
        report.unchanged += done.unchanged
        report.skipped.update(done.skipped)
        report.notices += done.notices
        globs += [glob for _, note in batch for glob in note.paths]
    report.notices += notices_for(globs, root)
    return report


def _report_of(reading: "Reading", outcome: "Outcome") -> Imported:
    return Imported(
        added=outcome.new + outcome.changed + outcome.removed,
        unchanged=outcome.unchanged,
        skipped=reading.skipped | outcome.skipped,
        notices=[mask_secrets(notice) for notice in reading.notices + outcome.notices],
        rule_files=list(dict.fromkeys(rule.source for rule in reading.rules)),
        changed=outcome.changed,
        removed=outcome.removed,
    )


def _with_real_folders(path: Path) -> Path:
    """Resolve links, but not a file's own: its name tells whether it is a rule file."""
    if path.is_dir():
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _notes_at(path: Path, rules: "Reading") -> Iterator[tuple[str, str | None]]:
    """What `_files` gives, without the files that were read as rules, and their folders."""
    if not path.is_dir():
        yield path.name, _reason_against(path.name, is_a_link=path.is_symlink())
        return
    read = {str(each) for file in rules.paths for each in (file, *file.parents)}
    for name, reason in _files(path):
        if os.path.join(path, *name.split("/")) not in read:
            yield name, reason


def _usable_notes(
    folder: Path,
    files: Iterable[tuple[str, str | None]],
    report: Imported,
    *,
    namespace: str | None,
    allow_threat: bool,
    extra_encodings: Sequence[str],
) -> Iterator[tuple[str, Content]]:
    """Yield each note with its path, checked and scanned. The others go in the report."""
    from anymo.memory.markdown import imported_notes

    contained = ContainedFolder(folder, max_bytes=4 * MAX_VALUE_BYTES)
    taken: dict[Slot, str] = {}
    for path, reason in files:
        try:
            if reason:
                raise InputError(reason)
            data = contained.read_exact(path.split("/"))
            note, notices = imported_notes.read(data, extra_encodings)
            content = _under_a_free_key(note, path, namespace, taken)
            taken[content.slot] = path
            pattern = None if allow_threat else find_threat(content.text)
            if pattern:
                raise InputError(f"it matches the threat pattern {pattern}")
        except (AccessError, InputError) as error:
            report.skipped[mask_secrets(path)] = str(error)
        else:
            report.notices += [mask_secrets(f"{path}: {notice}") for notice in notices]
            yield path, content


def _under_a_free_key(
    note: markdown.Note, path: str, namespace: str | None, taken: dict[Slot, str]
) -> Content:
    # Two notes can ask for one key, as user/learned-x.md and user/project-x.md do.
    for key in (note.fields.get("key", ""), path.rpartition(".")[0], path):
        renamed = msgspec.structs.replace(note, fields={**note.fields, "key": key})
        content = notes.as_new(renamed, path, namespace)
        if content.slot not in taken:
            return content
    raise InputError(f"it has the same key as {taken[content.slot]}")


def _add(
    session: WriteSession, batch: list[tuple[str, Content]], *, approve: bool, allow_threat: bool
) -> Imported:
    report = Imported()
    records: list[events.MemoryEvent] = []
    for path, note in batch:
        if session.writer.was_forgotten(note.slot):
            report.skipped[mask_secrets(path)] = "its key was forgotten"
            continue
        held = session.view.item(note.slot)
        content = completed(note, held, () if note.triggers else TRIGGERS)
        # Any earlier revision counts, so that an import neither nags nor undoes a later change.
        same = [old for old in session.view.revisions(content.slot) if old.value == content.value]
        if held is None or held.value == content.value:
            same = [old for old in same if _has_the_fields_of(old, note)]
        waiting = [old for old in same if old.status == "proposed"]
        identical = [old for old in waiting if old.says_the_same_as(content)]
        if approve and identical:
            records.append(events.Approved(identical[-1].id))
        elif not same or (approve and waiting == same):
            revision = session.writer.draft(
                content,
                origin="import",
                source=path,
                allowed_threat=find_threat(content.text) if allow_threat else None,
            )
            records.append(events.Saved(revision) if approve else events.Proposed(revision))
        else:
            report.unchanged += 1
            continue
        risks = risks_of(content) if approve else []
        if risks:
            notice = f"{path} was approved, and has risks: {risks_in_words(risks)}."
            report.notices.append(mask_secrets(notice))
    session.writer.append(records)
    report.added = len(records)
    return report


def _has_the_fields_of(old: Revision, note: Content) -> bool:
    """What a note leaves out is no change, unless an import brought it and the note has lost it."""
    if note.triggers and old.triggers != note.triggers:
        return False
    if note.title and old.title != note.title:
        return False
    properties = (note.description, note.frontmatter)
    if any(properties) or old.origin == "import":
        return properties == (old.description, old.frontmatter)
    return True


def _files(folder: Path, within: str = "") -> Iterator[tuple[str, str | None]]:
    """Each path, with the reason to pass it over if its name or kind gives one."""
    try:
        entries = sorted(os.scandir(folder / within), key=lambda entry: entry.name)
    except OSError as error:
        yield within or ".", str(error.strerror)
        return
    for entry in entries:
        path = within + entry.name
        reason = _reason_against(entry.name, is_a_link=entry.is_symlink(), is_a_file=False)
        if reason:
            yield path, reason
        elif is_conflict_copy(entry.name):
            yield path, CONFLICT_COPY
        elif entry.is_dir() and path == "public" and (folder / INDEX_FILE).exists():
            yield path, "it is a staging folder, not memory"
        elif entry.is_dir():
            yield from _files(folder, path + "/")
        elif entry.name == INDEX_FILE:
            yield path, "it is an index of other notes"
        else:
            yield path, _reason_against(entry.name)


def _reason_against(name: str, *, is_a_link: bool = False, is_a_file: bool = True) -> str | None:
    if is_a_link:
        return "it is a link"
    if name.startswith("."):
        return _OBSIDIAN_FOLDERS.get(name.lower(), "it is hidden")
    if name.encode("utf-8", "ignore").decode() != name:
        return "its name is not UTF-8"
    return "it is not markdown" if is_a_file and not name.lower().endswith(_NOTE_ENDINGS) else None
