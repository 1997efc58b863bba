"""What the owner sees of all users at once. A memory's view is built only if it is needed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from anymo.errors import NotFoundError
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


class Waiting(msgspec.Struct, frozen=True):
    """A user whose proposals wait."""

    id: str
    token: str  # Random, so it can name the user where their id must not appear.
    pending: int
    is_masked: bool  # The id looks like a secret, and is not stored as the application has it.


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

    def has_had_users(self) -> bool:
        """Tell, with one lookup, whether any user was ever entered."""
        return Directory(self._registry.host.place.log.store).was_ever_used()

    def waiting(self) -> Iterator[Waiting]:
        """Yield the users whose proposals wait, by id."""
        for store in self._stores():
            with suppress(Outdated):
                pending = self._counts(store).pending
                if pending:
                    entry = store.entry
                    yield Waiting(entry.id, entry.token, pending, mark_of(entry.id) != entry.mark)

    def with_proposals(self) -> tuple[list[str], int]:
        """Return the ids of the users whose proposals wait, and count those who cannot be named."""
        waiting = list(self.waiting())
        ids = [user.id for user in waiting if not user.is_masked]
        return ids, len(waiting) - len(ids)

    @contextmanager
    def visit(self, token: str) -> Iterator[UserParts]:
        """Build the parts of the user with this token, and keep nothing of them afterwards."""
        host = self._registry.host
        host.actor.require_person("look a user up")
        host.place.require_trust()
        whole = host.place.log.store
        missing = NotFoundError("There is no such user. They may have been forgotten.")
        entry = next((each for each in Directory(whole).entries() if each.token == token), None)
        if entry is None:
            raise missing
        try:
            with closing(UserParts(host, OwnStore(whole, entry, is_entered=True))) as parts:
                yield parts
        except Outdated:
            raise missing from None

    def _stores(self) -> list[OwnStore]:
        self._registry.host.actor.require_person("list users")
        return self._registry.stores()

    def _counts(self, store: OwnStore) -> Counts:
        if store.last(MEMORY) is None:
            return Counts(items=0, pending=0, problems={})
        with closing(UserParts(self._registry.host, store)) as parts:
            return parts.memory.counts()
