"""A workspace's skills. The files are the truth; the log records which versions passed a test."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.log.events import Log
from anymo.safety.actor import require_person
from anymo.safety.trust import Subject, Trust
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.tools.extensions import load_extensions

if TYPE_CHECKING:
    from anymo.skills.skill import Skill

FOLDER, PROPOSED, STREAM = "skills", "proposed", "skills"
MAX_BYTES = 2 << 20
_MOST_LISTED = 50
_TESTED = "skill.tested"


class SkillFile(msgspec.Struct, frozen=True):
    name: str
    path: str  # From the workspace's root.
    data: bytes
    modified: int

    @property
    def version(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def subject(self) -> Subject:
        return Subject(self.path, self.data, (f"adds the skill {self.name}",))

    def parse(self) -> "Skill":
        from anymo.skills.yaml_text import parse_skill  # A query on a current index parses none.

        try:
            if not 0 < len(self.data) <= MAX_BYTES:
                raise InputError("it is empty, unreadable or over the limit of 2 MiB")
            return parse_skill(self.data, self.name)
        except InputError as error:
            raise InputError(f"Cannot use {self.path}: {str(error).rstrip('.')}.") from None


class Listing(msgspec.Struct):
    skills: "list[tuple[SkillFile, Skill]]" = []
    problems: list[str] = []


class Skills:
    def __init__(self, state: StateFolder, log: Log, trust: Trust) -> None:
        self._state, self._log, self._trust = state, log, trust
        self._root, self._folder = state.path.parent, state.path / FOLDER

    def files(self) -> list[SkillFile]:
        """The approved skills, then those of trusted plugins."""
        own = list(self._files_in(self._folder))
        if own and self._trust.is_needed():
            own = [file for file in own if self._trust.accepts(file.subject)]
        folders = (
            extension.skills for extension in load_extensions(self._root, self._trust).trusted
        )
        return [*own, *(file for folder in folders if folder for file in self._files_in(folder))]

    def is_proposed(self, name: str) -> bool:
        return self._proposal(name) is not None

    def untrusted(self) -> list[str]:
        return [subject.name for subject in self.subjects() if not self._trust.accepts(subject)]

    def subjects(self) -> list[Subject]:
        is_needed = self._trust.is_needed()
        return [file.subject for file in self._files_in(self._folder)] if is_needed else []

    def approved(self) -> Listing:
        return _listing(self.files())

    def index_lines(self) -> list[str]:
        """For a prefix."""
        listed = self.approved().skills[:_MOST_LISTED]
        return [f"{skill.name}: {skill.description[:200]}" for _, skill in listed]

    def proposed(self) -> Listing:
        require_person("read proposed skills")
        return _listing(list(self._files_in(self._folder / PROPOSED)))

    def get(self, name: str) -> SkillFile:
        for file in self.files():
            if file.name == name.lower():
                return file
        if self.is_proposed(name):
            raise NotFoundError(f"The skill {name} waits for `anymo skill approve {name}`.")
        raise NotFoundError(f"There is no skill {name!r}. `anymo skill list` shows them.")

    def proposal(self, name: str) -> SkillFile:
        require_person("read proposed skills")
        if not (file := self._proposal(name)):
            raise NotFoundError(f"No skill {name!r} is proposed. `anymo skill list` shows them.")
        return file

    def propose(self, skill: "Skill") -> SkillFile:
        from anymo.skills.yaml_text import render_skill

        self._state.require()
        path = self._state.ensure(FOLDER, PROPOSED) / f"{skill.name}.yaml"
        file = SkillFile(skill.name, self._shown(path), render_skill(skill), 0)
        file.parse()
        with self._state.locked(FOLDER):
            if (waiting := self._proposal(skill.name)) and waiting.data != file.data:
                raise ConflictError(
                    f"Another {skill.name} is proposed. Approve or reject it, or use --name."
                )
            write_atomically(path, file.data)
        if skill.source_run:
            self._log.append(skill.source_run, [("skill.proposed", {"name": skill.name})])
        return file

    def approve(self, shown: SkillFile) -> SkillFile:
        """Approve a proposal as it was shown. It replaces the workspace's skill of that name."""
        shown.parse()
        with self._state.locked(FOLDER):
            if self.proposal(shown.name).data != shown.data:
                raise ConflictError(f"{shown.path} changed after it was shown. Look at it again.")
            own = {file.name: self._root / file.path for file in self._files_in(self._folder)}
            path = own.get(shown.name, self._folder / f"{shown.name}.yaml")
            write_atomically(path, shown.data)
            approved = msgspec.structs.replace(shown, path=self._shown(path))
            self._trust.grant(approved.subject)
            (self._root / shown.path).unlink()
        self._log.append(
            STREAM, [("skill.approved", {"name": shown.name, "sha256": shown.version})]
        )
        return approved

    def reject(self, name: str) -> None:
        (self._root / self.proposal(name).path).unlink()

    def removable(self, name: str) -> list[SkillFile]:
        """The workspace's own files of that name, even if they are broken or not trusted."""
        require_person("remove a skill")
        if own := [file for file in self._files_in(self._folder) if file.name == name.lower()]:
            return own
        if self.is_proposed(name):
            raise NotFoundError(f"{name} is only proposed. `anymo skill reject {name}` drops it.")
        raise InputError(
            f"{self.get(name).path} belongs to a plugin. Delete it there, and run `anymo trust`."
        )

    def remove(self, name: str) -> None:
        with self._state.locked(FOLDER):
            for file in self.removable(name):
                (self._root / file.path).unlink()
                removed = {"name": file.name, "sha256": file.version}
                self._log.append(STREAM, [("skill.removed", removed)])

    def record_test(self, version: str, passed: bool) -> None:
        self._log.append(STREAM, [(_TESTED, {"sha256": version, "passed": passed})])

    def tested(self) -> set[str]:
        """The versions whose latest test passed."""
        tests = (event.payload for event in self._log.read(STREAM, types=[_TESTED]))
        latest = {test["sha256"]: test["passed"] for test in tests if test}
        return {version for version, passed in latest.items() if passed}

    def remove_forgotten(self) -> None:
        """A proposal copies its run's calls, so it goes when any of that run is forgotten."""
        for file, skill in _listing(list(self._files_in(self._folder / PROPOSED))).skills:
            if skill.source_run and any(e.erased for e in self._log.read(skill.source_run)):
                (self._root / file.path).unlink()

    def _proposal(self, name: str) -> SkillFile | None:
        files = self._files_in(self._folder / PROPOSED)
        return next((file for file in files if file.name == name.lower()), None)

    def _files_in(self, folder: Path) -> Iterator[SkillFile]:
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            is_yaml = path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
            if is_yaml and path.is_file():
                try:
                    with path.open("rb") as file:
                        data, modified = file.read(MAX_BYTES + 1), int(path.stat().st_mtime)
                except OSError:
                    data, modified = b"", 0
                yield SkillFile(path.stem.lower(), self._shown(path), data, modified)

    def _shown(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def _listing(files: list[SkillFile]) -> Listing:
    listing, first = Listing(), dict[str, SkillFile]()
    for file in files:
        try:
            if (taken := first.setdefault(file.name, file)) is not file:
                raise InputError(f"Cannot use {file.path}: {taken.path} has the same name.")
            listing.skills.append((file, file.parse()))
        except InputError as error:
            listing.problems.append(str(error))
    return listing
