"""What memory asks of its files and of git. `unfiled.py` fills both for memory without either."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from anymo.memory.approved import Store
from anymo.memory.items import Item, Slot
from anymo.memory.review import Proposal


class Files(Protocol):
    """A store's markdown files during one write. `FileMirror` keeps them in .anymo/memory/."""

    def scan(self) -> None:
        """Propose every outside change of a file."""

    def look_at(self, path: str) -> None:
        """Propose an outside change of one file, if it has one."""

    def restore_missing_folders(self) -> None:
        """Make the folders again that have gone."""

    def write_out(self) -> None:
        """Bring the files up to the log."""

    def sweep(self, erased: Sequence[Item]) -> None:
        """Remove copies of these revisions' files."""

    def sweep_for_the_team(self) -> None:
        """Remove copies of the files whose items a teammate forgot."""

    def delete_users_files(self) -> None:
        """Delete all but the agent's own files."""


class Sharing(Protocol):
    """The items that a team shares through git. `Sharer` keeps them in .agents/memory/."""

    @property
    def store(self) -> Store | None:
        """What the upstream branch has, in a repository."""

    def catch_up(self) -> bool:
        """Follow upstream, and tell whether its files are served."""

    def take_in_local_changes(self) -> dict[str, str]:
        """Propose what the working tree changes. Returns the files that cannot be used, and why."""

    def compared_with_upstream(self, proposal: Proposal) -> Proposal:
        """Show a proposal beside upstream's file, if that is what it would replace."""

    def has(self, slot: Slot) -> bool:
        """Tell whether a key has a shared file."""

    def share(self, item: Item) -> str:
        """Write an item's file, and return its path."""

    def unshare(self, item: Item) -> str:
        """Delete an item's file, and return its path."""

    def write_back(self, items: Iterable[Item]) -> None:
        """Put approved changes of shared items in their files."""

    def bring_back(self, slots: Iterable[Slot]) -> None:
        """Write the files of these keys again, whose deletion has been undone."""

    def follow_undone(self, slots: Iterable[Slot]) -> None:
        """Let the files of these keys say what holds after an undo."""

    def forget(self, slot: Slot) -> bool:
        """Delete a key's file, and tell whether it had one."""
