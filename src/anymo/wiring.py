"""Opens a workspace's parts, and finishes what an earlier process left half done."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from anymo.errors import AnymoError
from anymo.internals import Internals
from anymo.memory.items import StoreName
from anymo.memory.place import StorePlace
from anymo.safety.actor import Actor
from anymo.storage.layout import BACKLOG_FOLDER, MERGE_JOURNAL, StateFolder
from anymo.storage.sqlite import waiting_at_most

if TYPE_CHECKING:
    from anymo.learning.by_model import Model
    from anymo.search.documents import Progress
    from anymo.users.registry import Registry as UserRegistry


def open_parts(
    *, root: Path, stores: Sequence[StateFolder], actor: Actor, progress: "Progress | None" = None
) -> Internals:
    """Open a workspace's parts.

    Files are searched and changed under `root`. The first of the `stores` takes new memory, and
    holds the runs, skills and indexes. A second is the personal store.
    """
    state, *others = stores
    progress = progress or _no_progress
    personal, problem = _open_personal(others[0], actor, progress) if others else (None, "")
    name: StoreName = "personal" if state.is_personal else "project"
    parts = Internals(
        root=root, name=name, state=state, personal=personal, actor=actor, progress=progress
    )
    parts.problems.extend(filter(None, [problem]))
    return _recovered(parts)


def _open_personal(
    state: StateFolder, actor: Actor, progress: "Progress"
) -> tuple[Internals | None, str]:
    """Returns its parts, or why the project must go on without them."""
    if not state.is_writable:
        return None, f"Personal memory is not used, since {state.path} is read-only."
    parts = None
    try:
        parts = Internals(
            root=state.path.parent,
            name="personal",
            state=state,
            personal=None,
            actor=actor,
            progress=progress,
        )
        if state.path.exists():
            _recovered(parts).memory.approved.count()
        return parts, ""
    except (AnymoError, OSError) as error:
        if parts:
            parts.close()
        return None, f"Personal memory is not used: {error}"


def _recovered(parts: Internals) -> Internals:
    parts.location.check(parts.log.store)
    parts.location.claim(parts.log.store)
    parts.location.follow_erasures(parts.log.store, parts.eraser)
    parts.eraser.resume()
    if (parts.checkout_state.path / MERGE_JOURNAL).exists():
        parts.merger.recover()
    parts.memory.repair()
    if (parts.state.path / BACKLOG_FOLDER).exists():
        with suppress(AnymoError), waiting_at_most(0.2):
            parts.backlog.append_all()
    return parts


def open_users(
    root: Path, parts: Internals, model: "Callable[[], AbstractContextManager[Model | None]]"
) -> "UserRegistry":
    """Build what serves an application's users. `model` lends the one to learn with, if any."""
    from anymo.users.index_folders import IndexFolders
    from anymo.users.parts import Host
    from anymo.users.registry import Registry as UserRegistry

    store = parts.log.store
    folders = IndexFolders(store, parts.trust)

    def follow_erasures() -> None:
        if store.is_shared and (folders.exists or parts.pending.exists):
            parts.location.follow_erasures(store, parts.eraser)
            parts.eraser.resume()

    host = Host(
        root=root,
        place=StorePlace(name="project", state=parts.state, log=parts.log, trust=parts.trust),
        eraser=parts.eraser,
        actor=parts.actor,
        pending=parts.pending,
        folders=folders,
        follow_erasures=follow_erasures,
        semantic=lambda: parts.engines.semantic(),
        model=model,
    )
    return UserRegistry(host)


def _no_progress(done: int, total: int) -> None:
    pass
