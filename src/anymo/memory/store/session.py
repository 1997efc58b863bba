"""A store while it is locked for writing."""

from typing import TYPE_CHECKING

import apsw

from anymo.memory.items import Item, Slot
from anymo.memory.place import StorePlace
from anymo.memory.store import schema
from anymo.memory.store.file_mirror import FileMirror
from anymo.memory.store.file_records import FileRecords
from anymo.memory.store.projection import Projection
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter, UpstreamVersion

if TYPE_CHECKING:
    from anymo.memory.protocols import Files


class WriteSession:
    """What a change works with: the `view` to decide on, the `writer` and the `files`.

    It is made inside a write transaction on memory.db. By default, the files are .anymo/memory/.
    """

    def __init__(
        self,
        db: apsw.Connection,
        place: StorePlace,
        upstream_version: UpstreamVersion,
        *,
        trust_edits: bool,
        files: "Files | None" = None,
    ) -> None:
        is_view_new = not schema.has_tables(db)
        if is_view_new:
            schema.create_tables(db)
        self._always_scans = trust_edits or is_view_new
        self.view = MemoryView(db, place.name)
        self._projection = Projection(db, self.view, place.log)
        self.writer = MemoryWriter(place.log, self.view, self._projection, upstream_version)
        self._upstream_version = upstream_version
        self.files: Files = files or FileMirror(
            place.state,
            records=FileRecords(db),
            view=self.view,
            writer=self.writer,
            projection=self._projection,
            trust_edits=trust_edits,
            is_view_new=is_view_new,
        )

    @property
    def newly_approved(self) -> list[Item]:
        """The revisions that were saved or approved in this session, by any way in."""
        return self._projection.newly_approved

    def served(self, slot: Slot) -> Item | None:
        """Return a key's value: this store's, or that of upstream's file if it goes first."""
        held = self.view.holding(slot)
        upstream, _ = self._upstream_version(slot)
        if upstream and not (held and held.outranks(upstream)):
            return upstream
        return self.view.item(slot)

    def follow_the_log(self) -> None:
        """Bring the view up to the log, and touch no file."""
        self._projection.catch_up()

    def catch_up(self) -> None:
        """Bring the view up to the log, and the files up to the view."""
        self._projection.catch_up()
        self.files.restore_missing_folders()
        self.files.write_out()
        if self._always_scans:
            self.files.scan()
        self._catch_up_with_the_team()

    def take_in_file_edits(self) -> None:
        """Propose every outside change of a file."""
        if not self._always_scans:
            self.files.scan()
            self._catch_up_with_the_team()

    def _catch_up_with_the_team(self) -> None:
        if self.writer.is_on_a_team:
            self._projection.catch_up()  # Work on files takes long enough to be overtaken.
