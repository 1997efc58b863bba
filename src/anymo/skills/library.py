"""A workspace's skills. The files are the truth; the log records which versions passed a test."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import ConflictError, InputError, NotFoundError
from anymo.log.events import Log, refuse_newer
from anymo.safety.actor import Actor
from anymo.safety.trust import Subject, Trust
from anymo.storage.atomic import write_atomically
from anymo.storage.layout import StateFolder
from anymo.tools.extensions import load_extensions

if TYPE_CHECKING:
    from anymo.skills.skill import Skill

FOLDER = "skills"
PROPOSED = "proposed"
STREAM = "skills"
MAX_BYTES = 2 << 20
_MOST_LISTED = 50
_TESTED = "skill.tested"


class SkillFile(msgspec.Struct, frozen=True):
    """A skill's file as it was read, not yet parsed or checked."""

    name: str
    path: str  # From the workspace's root.
    data: bytes
    modified: int

    @property
    def version(self) -> str:
        """The SHA-256 of the file, by which the log names what was approved or tested."""
        return hashlib.sha256(self.data).hexdigest()

    @property
    def subject(self) -> Subject:
        """The file as something to trust."""
        return Subject(self.path, self.data, (f"adds the skill {self.name}",))

    def parse(self) -> "Skill":
        """Return the checked skill, or raise an InputError that names the file."""
        from anymo.skills.yaml_text import parse_skill  # A query on a current index parses none.

        try:
            if not 0 < len(self.data) <= MAX_BYTES:
                raise InputError("it is empty, unreadable or over the limit of 2 MiB")
            return parse_skill(self.data, self.name)
        except InputError as error:
            raise InputError(f"Cannot use {self.path}: {str(error).rstrip('.')}.") from None


class Listing(msgspec.Struct):
    """The skills that can be used, and what is wrong with each file that cannot."""

    skills: "list[tuple[SkillFile, Skill]]" = []
    problems: list[str] = []


class Skills:
    """Reads a workspace's skills, and takes one from proposed to approved to removed.

    Only a person may read or decide on a proposal, or remove a skill.
    """

    def __init__(self, state: StateFolder, log: Log, trust: Trust, actor: Actor) -> None:
        self._state = state
        self._log = log
        self._trust = trust
        self._actor = actor
        self._root = state.path.parent
        self._folder = state.path / FOLDER

    def files(self) -> list[SkillFile]:
        """List the files of the approved skills, then those of trusted plugins."""
        files = list(self._files_in(self._folder))
        if files and self._trust.is_needed():
            files = [file for file in files if self._trust.accepts(file.subject)]
        for extension in load_extensions(self._root, self._trust).trusted:
            if extension.skills:
                files += self._files_in(extension.skills)
        return files

    def is_proposed(self, name: str) -> bool:
        """Say whether a skill of this name waits for approval. An agent may ask."""
        return self._proposal(name) is not None

    def untrusted(self) -> list[str]:
        """List the paths of the skills that are not used until `anymo trust`."""
        return [subject.name for subject in self.subjects() if not self._trust.accepts(subject)]

    def subjects(self) -> list[Subject]:
        """List the skills that need trust: all of the workspace's own, if git tracks .anymo/."""
        if not self._trust.is_needed():
            return []
        return [file.subject for file in self._files_in(self._folder)]

    def approved(self) -> Listing:
        """Parse the skills that a model may use."""
        return _listing(self.files())

    def index_lines(self) -> list[str]:
        """Return "name: description" for the first approved skills, to go in a prefix."""
        listed = self.approved().skills[:_MOST_LISTED]
        return [f"{skill.name}: {skill.description[:200]}" for _, skill in listed]

    def proposed(self) -> Listing:
        """Parse the skills that wait for approval."""
        self._actor.require_person("read proposed skills")
        return _listing(list(self._files_in(self._folder / PROPOSED)))

    def get(self, name: str) -> SkillFile:
        """Return the file of an approved skill, or raise NotFoundError."""
        for file in self.files():
            if file.name == name.lower():
                return file
        if self.is_proposed(name):
            raise NotFoundError(f"The skill {name} waits for `anymo skill approve {name}`.")
        raise NotFoundError(f"There is no skill {name!r}. `anymo skill list` shows them.")

    def proposal(self, name: str) -> SkillFile:
        """Return the file of a proposed skill, or raise NotFoundError."""
        self._actor.require_person("read proposed skills")
        file = self._proposal(name)
        if file is None:
            raise NotFoundError(f"No skill {name!r} is proposed. `anymo skill list` shows them.")
        return file

    def propose(self, skill: "Skill") -> SkillFile:
        """Save a skill to wait for approval. Raises ConflictError if another has its name."""
        from anymo.skills.yaml_text import render_skill

        self._state.require()
        path = self._state.ensure(FOLDER, PROPOSED) / f"{skill.name}.yaml"
        file = SkillFile(skill.name, self._relative_path(path), render_skill(skill), modified=0)
        file.parse()  # Refuses what could not be read back.
        with self._state.locked(FOLDER):
            waiting = self._proposal(skill.name)
            if waiting and waiting.data != file.data:
                raise ConflictError(
                    f"Another {skill.name} is proposed. Approve or reject it, or use --name."
                )
            write_atomically(path, file.data)
        if skill.source_run:
            self._log.append(skill.source_run, [("skill.proposed", {"name": skill.name})])
        return file

    def approve(self, shown: SkillFile) -> SkillFile:
        """Approve a proposal as it was shown. It replaces the workspace's skill of that name."""
        shown.parse()  # Refuses an invalid skill.
        with self._state.locked(FOLDER):
            if self.proposal(shown.name).data != shown.data:
                raise ConflictError(f"{shown.path} changed after it was shown. Look at it again.")
            own = {file.name: self._root / file.path for file in self._files_in(self._folder)}
            path = own.get(shown.name, self._folder / f"{shown.name}.yaml")
            write_atomically(path, shown.data)
            approved = msgspec.structs.replace(shown, path=self._relative_path(path))
            self._trust.grant(approved.subject)
            (self._root / shown.path).unlink()
        self._log.append(
            STREAM, [("skill.approved", {"name": shown.name, "sha256": shown.version})]
        )
        return approved

    def reject(self, name: str) -> None:
        """Delete a proposal."""
        (self._root / self.proposal(name).path).unlink()

    def removable(self, name: str) -> list[SkillFile]:
        """The workspace's own files of that name, even if they are broken or not trusted."""
        self._actor.require_person("remove a skill")
        own = [file for file in self._files_in(self._folder) if file.name == name.lower()]
        if own:
            return own
        if self.is_proposed(name):
            raise NotFoundError(f"{name} is only proposed. `anymo skill reject {name}` drops it.")
        raise InputError(
            f"{self.get(name).path} belongs to a plugin. Delete it there, and run `anymo trust`."
        )

    def remove(self, name: str) -> None:
        """Delete the files that `removable` lists, and record each in the log."""
        with self._state.locked(FOLDER):
            for file in self.removable(name):
                (self._root / file.path).unlink()
                removed = {"name": file.name, "sha256": file.version}
                self._log.append(STREAM, [("skill.removed", removed)])

    def record_test(self, version: str, passed: bool) -> None:
        """Record how a test of one `SkillFile.version` ended."""
        self._log.append(STREAM, [(_TESTED, {"sha256": version, "passed": passed})])

    def tested(self) -> set[str]:
        """Return the versions whose latest test passed."""
        latest: dict[str, bool] = {}
        for event in self._log.read(STREAM, types=[_TESTED]):
            refuse_newer(event)  # It may overturn an earlier result.
            if event.payload:
                latest[event.payload["sha256"]] = event.payload["passed"]
        return {version for version, passed in latest.items() if passed}

    def remove_forgotten(self) -> None:
        """Delete each proposal whose run is partly forgotten, since it copies that run's calls."""
        proposals = _listing(list(self._files_in(self._folder / PROPOSED)))
        for file, skill in proposals.skills:
            if not skill.source_run:
                continue
            if any(event.erased for event in self._log.read(skill.source_run)):
                (self._root / file.path).unlink()

    def _proposal(self, name: str) -> SkillFile | None:
        files = self._files_in(self._folder / PROPOSED)
        return next((file for file in files if file.name == name.lower()), None)

    def _files_in(self, folder: Path) -> Iterator[SkillFile]:
        if not folder.is_dir():
            return
        for path in sorted(folder.iterdir()):
            is_yaml = path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
            if is_yaml and path.is_file():
                yield self._read(path)

    def _read(self, path: Path) -> SkillFile:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            modified = int(path.stat().st_mtime)
        except OSError:  # `parse` reports it, so that one bad file hides no other.
            data = b""
            modified = 0
        return SkillFile(path.stem.lower(), self._relative_path(path), data, modified)

    def _relative_path(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def _listing(files: list[SkillFile]) -> Listing:
    listing = Listing()
    first_by_name: dict[str, SkillFile] = {}
    for file in files:
        first = first_by_name.setdefault(file.name, file)
        if first is not file:
            listing.problems.append(f"Cannot use {file.path}: {first.path} has the same name.")
            continue
        try:
            listing.skills.append((file, file.parse()))
        except InputError as error:
            listing.problems.append(str(error))
    return listing
