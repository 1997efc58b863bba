"""What the owner sees of all users at once. A memory's view is built only if it is needed."""

from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec

from anymo.log.records import MEMORY
from anymo.memory.items import Counts
from anymo.users.directory import Directory, mark_of
from anymo.users.own_log import Outdated, OwnStore
from anymo.users.parts import UserParts
from anymo.users.registry import Registry


class Summary(msgspec.Struct, frozen=True):
    """How much is stored of one user."""

    id: str
    messages: int
    memories: int
    pending: int


class Census:
    """Counts for Anymo's own fronts, and for the owner alone. Not part of the public API."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def knows(self, id: str) -> bool:
        """Tell whether anything is stored under exactly this id."""
        host = self._registry.host
        host.actor.require_person("look a user up")
        host.place.require_trust()
        return Directory(host.place.log.store).find(mark_of(id)) is not None

    def summaries(self) -> Iterator[Summary]:
        """Yield each user's counts, by id."""
        for store in self._stores():
            with suppress(Outdated):  # Forgotten meanwhile.
                messages = sum(1 for each in store.read(types=["message"]) if each.body)
                counts = self._counts(store)
                yield Summary(store.entry.id, messages, counts.items, counts.pending)

    def with_proposals(self) -> tuple[list[str], int]:
        """Return the ids of the users whose proposals wait, and count those who cannot be named.

        An id that looks like a secret is stored masked, so only who knows it can reach its user.
        """
        ids = []
        masked = 0
        for store in self._stores():
            with suppress(Outdated):
                if not self._counts(store).pending:
                    continue
                if mark_of(store.entry.id) == store.entry.mark:
                    ids.append(store.entry.id)
                else:
                    masked += 1
        return ids, masked

    def _stores(self) -> list[OwnStore]:
        self._registry.host.actor.require_person("list users")
        return self._registry.stores()

    def _counts(self, store: OwnStore) -> Counts:
        if store.last(MEMORY) is None:
            return Counts(items=0, pending=0, problems={})
        with closing(UserParts(self._registry.host, store)) as parts:
            return parts.memory.counts()
