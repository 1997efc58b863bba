"""Where a store of memory is, and whether what is there may be served."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from anymo.config import SemanticSettings, load_local_settings
from anymo.errors import AnymoError, RefusedError
from anymo.log.events import Log
from anymo.log.memory_copy import MemoryCopy
from anymo.log.records import MEMORY
from anymo.memory.items import StoreName
from anymo.safety.trust import Subject, Trust
from anymo.storage.layout import CONFIG_FILE, StateFolder
from anymo.storage.sqlite import waiting_at_most


class StorePlace(msgspec.Struct, frozen=True, kw_only=True):
    """A store's folder and log. If git tracks the folder, it may have come with a clone."""

    name: StoreName
    state: StateFolder
    log: Log
    trust: Trust
    copy: MemoryCopy | None = None  # In a repository.

    def update_the_copy(self) -> None:
        """Copy new events to git's folder. A failure there stops no save, and is tried again."""
        if self.copy:
            with suppress(AnymoError), waiting_at_most(1):
                self.copy.follow(self.log)

    def is_trusted(self) -> bool:
        """Tell whether the store is the owner's own, or was trusted as it is now."""
        return not self.trust.is_needed() or self.trust.accepts(self._subject())

    def require_trust(self) -> None:
        """Raise RefusedError unless the store is trusted."""
        if not self.is_trusted():
            raise RefusedError(
                f"{self.trust.reason()}, so its memory may be someone else's and is not served. "
                "Read .anymo/memory/ and config.toml, then run `anymo trust`."
            )

    @contextmanager
    def staying_trusted(self) -> Iterator[None]:
        """Require trust, and extend it to what the block writes."""
        self.require_trust()
        is_tracked = self.trust.is_needed()
        try:
            yield
        finally:
            if is_tracked:
                self.trust.grant(self._subject())

    def subjects(self) -> list[Subject]:
        """Return what `anymo trust` asks about for this store."""
        return [self._subject()] if self.trust.is_needed() else []

    def _subject(self) -> Subject:
        # A server's log did not come with the clone, and teammates change it all the time.
        head = None if self.log.store.is_shared else self.log.store.last(MEMORY)
        settings = load_local_settings(self.state.path)
        content: list[object] = [head.hash if head else None, settings.memory]
        if settings.semantic != SemanticSettings():
            content.append(settings.semantic)
        does = (
            f"gives its memory to your models, and follows [memory] and [semantic] in {CONFIG_FILE}"
        )
        whose = "that git tracks" if self.trust.is_tracked() else "of another user or machine"
        return Subject(f"The .anymo/ {whose}", msgspec.json.encode(content), (does,))
