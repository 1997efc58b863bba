"""Skills and tool specs as sources. Most workspaces have none, and then pay for no index."""

from collections.abc import Iterable

import msgspec

from anymo.safety.redact import redact
from anymo.search.documents import (
    Document,
    Progress,
    Writer,
    content_hash,
    document_key,
    passages_of,
)
from anymo.skills.library import Skills
from anymo.tools.registry import Registry


class SkillSource:
    name = "skills"
    scopes = ("skills",)

    def __init__(self, skills: Skills) -> None:
        self._skills = skills

    def is_worth_searching(self) -> bool:
        return bool(self._skills.files())

    def is_current(self, cursor: bytes) -> bool:
        return cursor == self._cursor()

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        reached, tested = self._cursor(), self._skills.tested()
        found = self._skills.approved().skills
        _replace_all(
            writer,
            "skills",
            ((s.name, redact(s.text), file.modified, file.version in tested) for file, s in found),
        )
        return reached

    def _cursor(self) -> bytes:
        tested = self._skills.tested()
        state = [(file.path, file.version, file.version in tested) for file in self._skills.files()]
        return content_hash(ascii(state)).encode()


class ToolSource:
    name = "tools"
    scopes = ("tools",)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def is_worth_searching(self) -> bool:
        """Anymo's own tools alone would only crowd a project's files."""
        return bool(self._registry.servers())

    def is_current(self, cursor: bytes) -> bool:
        return cursor == self._cursor()

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        reached, specs = self._cursor(), self._registry.specs()
        _replace_all(writer, "tools", ((s.name, redact(s.text), 0, False) for s in specs))
        return reached

    def _cursor(self) -> bytes:
        return content_hash(msgspec.json.encode(self._registry.specs()).decode()).encode()


def _replace_all(writer: Writer, scope: str, entries: Iterable[tuple[str, str, int, bool]]) -> None:
    writer.clear()
    for name, text, modified, verified in entries:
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
