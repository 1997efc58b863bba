"""How a workspace stands, gathered from its parts."""

from pathlib import Path
from typing import Any

import msgspec

from anymo.safety.redact import hide_home
from anymo.storage.failures import recent_failure
from anymo.storage.sync_link import link_summary
from anymo.wiring import Internals


def status_of(root: Path, parts: Internals) -> dict[str, Any]:
    """Return what `anymo status --json` prints."""
    memory = parts.memory.api.status()  # First, since it takes in edits that the index then has.
    index = msgspec.structs.asdict(parts.engine.report())
    skills = parts.skills.approved()
    return {
        "workspace": hide_home(str(root)),
        "index": index,
        "semantic": parts.engine.semantic_report(),
        "log": _log_status(parts),
        "memory": memory,
        "skills": len(skills.skills),
        "untrusted": [subject.name for subject in parts.trust.waiting()],
        "problems": [*skills.problems, *parts.registry.problems()],
        "sync": link_summary(parts.state),
        "hook_failure": recent_failure(parts.state),
    }


def _log_status(parts: Internals) -> dict[str, Any]:
    status: dict[str, Any] = {**parts.runs.counts(), "cleanup_pending": parts.eraser.is_pending}
    store = parts.log.store
    if store.is_shared:
        status["server"] = store.name
        status["member"] = store.operator()
    return status
