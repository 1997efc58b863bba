"""Checks of what a workspace holds: its log, memory and trust. They are given a stand-in."""

from collections.abc import Iterator

from anymo.doctor.activity import listed
from anymo.doctor.findings import Finding, damaged_log, from_error, from_message
from anymo.errors import DamagedLogError
from anymo.internals import Internals
from anymo.log.runs.artifacts import Artifacts
from anymo.log.runs.waiting import waiting_requests
from anymo.log.verify import verify
from anymo.safety.text import counted
from anymo.status import pinning_problems
from anymo.storage.layout import StateFolder
from anymo.storage.sync_link import link_summary


def check_log(check: str, parts: Internals, real_state: StateFolder) -> Iterator[Finding]:
    """Verify the whole log and its artifacts, and tell of anything that has befallen it."""
    store = parts.log.store
    result = verify(store, None, Artifacts(real_state, parts.log).check)
    incident = parts.location.watch.incident()
    flag = " --personal" if check == "personal" else ""
    if result.problem and result.problem.position is None:
        yield from_error(check, DamagedLogError(result.problem.reason))
    elif result.problem and store.is_shared:
        cure = "Restore the server's database from a backup, and run `anymo log accept`."
        yield Finding(check, "problem", f"The log does not verify. {result.problem}", cure)
    elif result.problem:
        yield damaged_log(check, f"The log in {real_state.path} does not verify. {result.problem}")
    elif incident and incident.is_a_fault:
        text = incident.text.replace("anymo log accept", f"anymo log accept{flag}")
        yield from_message(check, "problem", text)
    elif incident:
        cure = f"Run `anymo log accept{flag}` to go on with the log as it is."
        yield Finding(check, "advice", incident.text, cure)
    elif check != "personal":
        where = f" on {store.name}" if store.is_shared else ""
        yield Finding(check, "ok", f"Verified {counted(result.events, 'event')}{where}.")


def check_trust(parts: Internals) -> Iterator[Finding]:
    """Report what is not used until the owner trusts it."""
    if not parts.memory.is_trusted():
        text = f"{parts.trust.reason()}, so its memory is not given to any agent."
        cure = "Read .anymo/memory/ and .anymo/config.toml, then run `anymo trust`."
        yield Finding("trust", "problem", text, cure)
        return
    waiting = [subject.name for subject in parts.trust.waiting()]
    if waiting:
        text = f"Not used until you trust it: {listed(waiting)}."
        yield Finding("trust", "advice", text, "Run `anymo trust`, which shows what each does.")
    else:
        yield Finding("trust", "ok", "Nothing waits for your trust.")


def check_memory(parts: Internals) -> Iterator[Finding]:
    """Count what is approved and what waits. No text of it is quoted, nor a proposal's key."""
    status = parts.memory.api.status()
    if not status["trusted"]:
        return
    yield Finding("memory", "ok", f"{status['items']:,} approved.")
    if status["pending"]:
        text = f"{counted(status['pending'], 'proposal')} waiting for review."
        yield Finding("memory", "advice", text, "Run `anymo review`.")
    if status["problems"]:
        text = "Some memory files cannot be used."
        yield Finding("memory", "advice", text, "Run `anymo status`, which says which and why.")


def check_pinned(parts: Internals) -> Iterator[Finding]:
    """Report pinned memory that a conversation's start has no room for."""
    for message in pinning_problems(parts):
        yield from_message("memory", "problem", message)


def check_stale(parts: Internals) -> Iterator[Finding]:
    """Report approved memory that cites what the project has lost."""
    stale = parts.memory.checker().check_served().stale if parts.memory.is_trusted() else []
    if stale:
        text = f"Stale, since what they cite has gone: {listed([each.key for each in stale])}."
        yield Finding("memory", "advice", text, "Run `anymo review` to keep, edit or remove them.")


def check_paused(parts: Internals) -> Iterator[Finding]:
    """Report the runs and workers that wait for their owner."""
    count = sum(1 for _ in waiting_requests(parts.log))
    if count:
        text = f"{counted(count, 'request')} of runs or workers waiting for your answer."
        yield Finding("runs", "advice", text, "Run `anymo status`, which lists them.")


def check_sync(parts: Internals) -> Iterator[Finding]:
    """Report a link to a sync store that cannot be read."""
    problem = link_summary(parts.state)["problem"]
    if problem:
        yield from_message("settings", "problem", problem)


def check_extensions(parts: Internals) -> Iterator[Finding]:
    """Report skills, plugins and servers whose files cannot be read."""
    for message in (*parts.skills.approved().problems, *parts.registry.problems()):
        yield from_message("settings", "problem", message)
