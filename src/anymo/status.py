"""How a workspace stands, gathered from its parts."""

from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from anymo.context.recall import start
from anymo.context.recall.preview import LIMIT
from anymo.context.recall.wording import Limit, in_bytes
from anymo.internals import Internals
from anymo.log.records import ERASURE, MEMORY
from anymo.log.runs.event_types import ACTIVITY_TYPES
from anymo.log.runs.pruning import has_old_runs
from anymo.log.runs.waiting import waiting_requests
from anymo.log.sync_mark import read_mark
from anymo.safety.redact import hide_home
from anymo.safety.text import abridged
from anymo.storage.checkouts import checkout_of
from anymo.storage.failures import recent_failure
from anymo.storage.sites import site_around
from anymo.storage.sync_link import link_summary

_BYTES_WORTH_PRUNING = 50_000_000
_LONGEST_TEXT = 200
MOST_UNSYNCED = 1000  # Counting stops here, so that it stays quick.


def status_of(root: Path, parts: Internals) -> dict[str, Any]:
    """Return what `anymo status --json` prints."""
    memory = parts.memory.api.status()  # First, since it takes in edits that the index then has.
    index = msgspec.structs.asdict(parts.engine.report())
    skills = parts.skills.approved()
    sizes = _sizes(parts, index["bytes"])
    return {
        "workspace": hide_home(str(root)),
        "index": index,
        "semantic": parts.engine.semantic_report(),
        "log": _log_status(parts),
        "sizes": sizes,
        "memory": memory,
        "skills": len(skills.skills),
        "untrusted": [subject.name for subject in parts.trust.waiting()],
        "problems": [
            *skills.problems,
            *parts.registry.problems(),
            *pinning_problems(parts),
            *parts.problems,
        ],
        "notices": [*_notices(root, parts), *advice_to_prune(parts, sizes)],
        **_waiting(parts),
        "sync": _sync_status(parts),
        "hook_failure": recent_failure(parts.state),
    }


def _waiting(parts: Internals) -> dict[str, list[dict[str, Any]]]:
    """The runs and the workers that wait for their owner's answer, newest first."""
    paused_runs = []
    waiting_workers = []
    for request in waiting_requests(parts.log):
        row = {
            "run_id": request.event.stream,
            "task": request.task and abridged(request.task, _LONGEST_TEXT),
            "action": abridged(request.action, _LONGEST_TEXT),
        }
        if request.worker:
            waiting_workers.append({**row, "worker": request.worker})
        else:
            # Only the built-in agent keeps a call's exact bytes. Other runs are their program's.
            paused_runs.append({**row, "can_resume": "pending" in request.event.payload})
    return {"paused_runs": paused_runs, "waiting_workers": waiting_workers}


def _sync_status(parts: Internals) -> dict[str, Any]:
    link = link_summary(parts.state)
    mark = read_mark(parts.state, parts.log, link["store"]) if link["store"] else None
    if mark is None:
        return {**link, "unsynced": None}
    later = parts.log.store.read(None, mark.position + 1, [*ACTIVITY_TYPES, ERASURE], own=True)
    in_runs = (record for record in later if record.stream != MEMORY and record.erased_by is None)
    unsynced = {
        "memory": parts.memory.replica().count_changes(mark.memory_seq, MOST_UNSYNCED),
        "run_events": sum(1 for _ in islice(in_runs, MOST_UNSYNCED)),
    }
    return {**link, "unsynced": unsynced}


def _sizes(parts: Internals, index: int) -> dict[str, int]:
    """Bytes on this disk. A team's log is on its server."""
    sizes = {"log": 0, "artifacts": 0, "index": index}
    for name, pattern in (("log", "events.db*"), ("artifacts", "artifacts/*")):
        for file in parts.state.path.glob(pattern):
            with suppress(OSError):
                sizes[name] += file.stat().st_size
    return sizes


def advice_to_prune(parts: Internals, sizes: dict[str, int]) -> list[str]:
    """Name the command that frees space, if the workspace is large and has old runs."""
    is_large = sum(sizes.values()) > _BYTES_WORTH_PRUNING
    if is_large and has_old_runs(parts.log, timedelta(days=90)):
        return ["`anymo prune --older-than 90d` frees the space of old runs, and keeps memory."]
    return []


def _notices(root: Path, parts: Internals) -> list[str]:
    """What an owner may not expect of where the workspace and its log are."""
    incident = parts.location.watch.incident()
    notices = [incident.text] if incident else []
    home = parts.state.path.parent
    checkout = checkout_of(root)
    if checkout and checkout.is_a_lost_worktree:
        notices.append(
            "This worktree has lost its link to its repository, and so does not have its memory. "
            "Run `git worktree repair PATH` in the main checkout."
        )
    elif home != root:
        notices.append(f"This worktree shares the memory and history in {hide_home(str(home))}.")
    overridden = abridged(", ".join(parts.memory.overridden_keys()), 200)
    if overridden:
        notices.append(
            f"You approved changes to shared memory that upstream does not have ({overridden}). "
            "Merge them, or go back with `anymo memory undo KEY`."
        )
    repositories = _repositories_in(root)
    if repositories:
        names = abridged(", ".join(repositories), 200)
        notices.append(
            f"This workspace is shared by the repositories in it ({names}). To give one its own, "
            "run `anymo init --workspace .` there."
        )
    return notices


def _repositories_in(root: Path) -> list[str]:
    """Those just below the root, and the one that the command was run in, that have no .anymo/."""
    tops = {git.parent for git in root.glob("*/.git") if git.is_dir()}
    with suppress(OSError):
        here = checkout_of(Path.cwd())
        if here and root in here.top.parents and here.git_folder == here.top / ".git":
            tops.add(here.top)
    sharing = (top for top in tops if site_around(top).home == root)
    return sorted(top.relative_to(root).as_posix() for top in sharing)


def pinning_problems(parts: Internals) -> list[str]:
    """Say which pinned items a conversation's start lacks room for, if any, and what to do."""
    memory = parts.memory.approved.where_trusted()
    limits = {"10,000 characters": LIMIT, "for Codex, 10,000 bytes": Limit(LIMIT.most, in_bytes)}
    for name, limit in limits.items():
        unfitting = start.only_pinned(memory, limit).unfitting
        if unfitting:
            keys = abridged(", ".join(item.key for item in unfitting), 200)
            return [
                f"The pinned memory does not fit in a conversation's start ({name}), which lacks "
                f"{len(unfitting):,} of the items: {keys}. Shorten some, or unpin them with "
                "`anymo memory save KEY --no-always`."
            ]
    return []


def _log_status(parts: Internals) -> dict[str, Any]:
    status: dict[str, Any] = {**parts.runs.counts(), "cleanup_pending": parts.eraser.is_pending}
    store = parts.log.store
    if store.is_shared:
        status["server"] = store.name
        status["member"] = store.operator()
    return status
