"""Skills and tool specs as sources. Most workspaces have none, and then pay for no index."""

from typing import TYPE_CHECKING

import msgspec

from anymo.search.documents import (
    Document,
    Progress,
    Writer,
    content_hash,
    document_key,
    passages_of,
)

if TYPE_CHECKING:
    from anymo.skills.library import Skills
    from anymo.tools.registry import Registry


class SkillSource:
    """Indexes the approved skills. Its cursor is a hash of their files' versions."""

    name = "skills"
    scopes = ("skills",)

    def __init__(self, skills: "Skills") -> None:
        self._skills = skills

    def is_worth_searching(self) -> bool:
        """Return whether the workspace has any skill files."""
        return bool(self._skills.files())

    def is_current(self, cursor: bytes) -> bool:
        """Return whether no skill was added, changed, removed or tested since the cursor."""
        return cursor == self._cursor()

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Index all approved skills afresh. One whose test has passed counts as verified."""
        next_cursor = self._cursor()
        tested = self._skills.tested()
        approved = self._skills.approved().skills
        writer.clear()
        for file, skill in approved:
            is_tested = file.version in tested
            _put(
                writer, "skills", skill.name, skill.text, modified=file.modified, verified=is_tested
            )
        return next_cursor

    def _cursor(self) -> bytes:
        tested = self._skills.tested()
        state = [(file.path, file.version, file.version in tested) for file in self._skills.files()]
        return content_hash(ascii(state)).encode()


class ToolSource:
    """Indexes the specs of the registry's tools. Its cursor is a hash of them all."""

    name = "tools"
    scopes = ("tools",)

    def __init__(self, registry: "Registry") -> None:
        self._registry = registry

    def is_worth_searching(self) -> bool:
        """Return whether any server is set up. Anymo's own tools would only crowd out files."""
        return bool(self._registry.servers())

    def is_current(self, cursor: bytes) -> bool:
        """Return whether every tool's spec is as it was at the cursor."""
        return cursor == self._cursor()

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Index the specs of all tools afresh."""
        next_cursor = self._cursor()
        specs = self._registry.specs()
        writer.clear()
        for spec in specs:
            _put(writer, "tools", spec.name, spec.text, modified=0, verified=False)
        return next_cursor

    def _cursor(self) -> bytes:
        return content_hash(msgspec.json.encode(self._registry.specs()).decode()).encode()


def _put(
    writer: Writer, scope: str, name: str, text: str, *, modified: int, verified: bool
) -> None:
    from anymo.safety.redact import redact

    text = redact(text)
    document = Document(
        key=document_key(scope, name),
        scope=scope,
        title=name,
        content_hash=content_hash(f"{name}\n{text}"),
        modified=modified,
        verified=verified,
        ref=name,
    )
    writer.put(document, passages_of(document, text))
