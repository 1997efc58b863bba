"""Every write to the log's memory stream. The caller holds the memory lock and a transaction."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from anymo.errors import ConflictError, InputError
from anymo.log.events import Log
from anymo.log.records import MEMORY, as_ranges
from anymo.memory import events
from anymo.memory.items import TEAM, Content, Grounds, Item, Revision, Slot, content_fields
from anymo.memory.markdown.format import file_names
from anymo.memory.store.projection import Projection
from anymo.memory.store.view import MemoryView
from anymo.safety.redact import redact

# Gives a key's item on the upstream branch, if it is shared through git, and that branch's commit.
UpstreamVersion = Callable[[Slot], tuple[Item | None, str]]
_FROM_ELSEWHERE = ("sync", "transfer")


class MemoryWriter:
    """Appends on top of exactly the state that the view shows, and then updates the view."""

    def __init__(
        self, log: Log, view: MemoryView, projection: Projection, upstream_version: UpstreamVersion
    ) -> None:
        self._upstream_version = upstream_version
        self._log = log
        self._view = view
        self._projection = projection
        self._reserved: dict[str, Slot] = {}  # Paths of revisions that are drafted, not appended.

    @property
    def is_on_a_team(self) -> bool:
        """Whether others write to the same log."""
        return self._log.store.is_shared

    def is_the_teams(self, slot: Slot) -> bool:
        """Tell whether a key is shared, so that no one member's settings approve a change."""
        namespace, _ = slot
        upstream, _ = self._upstream_version(slot)
        return bool(upstream) or (namespace == TEAM and self.is_on_a_team)

    def draft(
        self,
        content: Content,
        *,
        origin: str,
        parents: tuple[str, ...] | None = None,
        id: str | None = None,
        source: str | None = None,
        source_hash: str | None = None,
        run_id: str | None = None,
        seq: int | None = None,
        allowed_threat: str | None = None,
        shared_as: str | None = None,
        grounds: Grounds | None = None,
    ) -> Revision:
        """Give content an id and a file. Its parent is what holds now, unless `parents` says.

        A key stays shared, or unshared, unless `shared_as` names its file or is "".
        """
        held = self._view.holding(content.slot)
        if parents is None:
            parents = (held.id,) if held else ()
        revision = Revision(
            **content_fields(content),
            **msgspec.structs.asdict(grounds or Grounds()),
            id=id or os.urandom(10).hex(),
            parents=parents,
            path=held.path if held and held.type == content.type else self._free_path(content),
            origin=origin,
            source=source,
            source_hash=source_hash,
            run_id=run_id,
            seq=seq,
            allowed_threat=allowed_threat,
        )
        if origin not in _FROM_ELSEWHERE:
            revision = self._tied_to_upstream(revision, held, shared_as)
        try:
            msgspec.json.encode(revision)  # The log would take what the view then could not.
        except UnicodeEncodeError:
            raise InputError("The item is not valid Unicode. Check its encoding.") from None
        return revision

    def append(self, records: Sequence[events.MemoryEvent], times: list[int] | None = None) -> None:
        """Append all or none. Raises OvertakenError if a teammate appended first."""
        if records:
            self._log.append(MEMORY, map(events.encode, records), self._view.next_seq(), times)
            self._projection.catch_up()

    def reread(self, id: str) -> Item:
        """Return a revision that was just written or decided, with its status now."""
        item = self._view.revision(id)
        if item is None:
            raise ConflictError("A teammate has just forgotten that key.")
        return item

    def was_forgotten(self, slot: Slot) -> bool:
        """Tell whether this key was ever forgotten here."""
        return self._view.has_tombstone(self._tombstone(slot))

    def forget_key(self, slot: Slot) -> int:
        """Erase every revision of a key, here and on other machines. Returns how many."""
        return self._erase(self._view.revisions(slot), marks={"tombstone": self._tombstone(slot)})

    def forget_keys(
        self, slots: Collection[Slot], *, shared: Collection[str], then: Sequence[events.Proposed]
    ) -> int:
        """Erase keys and append `then`, in one step. Only the `shared` ids bind other machines."""
        tombstones = [self._tombstone(slot) for slot in slots]
        marks = {"tombstone": "", "tombstones": tombstones, "shared": sorted(shared)}
        return self._erase(self._revisions_of(slots), marks=marks, then=then)

    def drop_keys(self, slots: Collection[Slot], *, then: Sequence[events.Saved]) -> int:
        """Erase keys here alone, and leave no mark that would keep them from coming back."""
        marks = {"tombstone": "", "tombstones": [], "shared": []}
        return self._erase(self._revisions_of(slots), marks=marks, then=then)

    def forget_revisions(self, revisions: Sequence[Item]) -> int:
        """Erase revisions that never held. Their keys stay."""
        return self._erase(revisions, marks={})

    def _tied_to_upstream(
        self, new: Revision, held: Item | None, shared_as: str | None
    ) -> Revision:
        upstream, commit = self._upstream_version(new.slot)
        version = upstream.id if upstream else ""
        commit = commit or (held.shared_since if held else "")  # The clone may not be trusted yet.
        if shared_as is None:
            if upstream and not (held and held.shared_version == version):
                shared_as = upstream.path.rpartition("/")[2]
            else:
                shared_as = held.shared_as if held else ""
        return msgspec.structs.replace(
            new,
            shared_as=shared_as,
            shared_since=commit if shared_as else "",
            shared_version=version,
        )

    def _revisions_of(self, slots: Iterable[Slot]) -> list[Item]:
        return [item for slot in slots for item in self._view.revisions(slot)]

    def _erase(
        self,
        revisions: Sequence[Item],
        *,
        marks: dict[str, Any],
        then: Sequence[events.MemoryEvent] = (),
    ) -> int:
        """`marks` are further fields of `events.Erased`."""
        if not revisions:
            return 0
        fields = {"revisions": [item.id for item in revisions], **marks}
        the_teams = [item for item in revisions if item.namespace == TEAM]
        if the_teams:
            fields["team"] = self._teams_part(the_teams, marks)
        seqs = as_ranges([self._view.seq_of(item.id) for item in revisions])
        self._log.erase(MEMORY, seqs, self._view.next_seq(), map(events.encode, then), **fields)
        self._projection.catch_up()
        return len(revisions)

    def _teams_part(self, revisions: list[Item], marks: dict[str, Any]) -> dict[str, Any]:
        """What teammates apply of an erasure. With the payloads gone, they could not tell."""
        ids = [item.id for item in revisions]
        if not marks:
            return {"revisions": ids}
        buried = {marks["tombstone"], *marks.get("tombstones", ())}
        return {
            "revisions": ids,
            "tombstone": "",
            "tombstones": sorted(buried & {self._tombstone(item.slot) for item in revisions}),
            "shared": sorted(set(ids).intersection(marks.get("shared", ids))),
        }

    def _tombstone(self, slot: Slot) -> str:
        return hashlib.sha256(self._salt + "\0".join(slot).encode()).hexdigest()[:32]

    @cached_property
    def _salt(self) -> bytes:
        """Different in every log, so that a tombstone cannot be looked up in a table."""
        return self._log.origin()

    def _free_path(self, content: Content) -> str:
        for path in file_names(content):
            is_reserved = self._reserved.get(path, content.slot) != content.slot
            is_taken = is_reserved or self._view.is_path_of_another(path, content.slot)
            would_be_masked = redact(path) != path  # It happens to look like a token.
            if not (is_taken or would_be_masked):
                break
        self._reserved[path] = content.slot
        return path
