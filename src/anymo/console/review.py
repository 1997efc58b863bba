"""The page of all that waits for a decision, and those decisions."""

import os

from starlette.responses import Response

from anymo.agent.paused_runs import answer, is_shown_whole
from anymo.console.rendering import brief, render
from anymo.console.request import PageRequest
from anymo.console.session import Decision, Notice
from anymo.errors import AnymoError, ConflictError, InputError
from anymo.isolation.review import Review
from anymo.log.runs.status_view import Request
from anymo.memory.items import Item, Slot
from anymo.memory.review import Proposal, take_back
from anymo.memory.store.view import MemoryView
from anymo.safety.text import counted, decode_text

_PROPOSALS, _OTHERS = 20, 5


def page(visit: PageRequest) -> Response:
    session, access = visit.session, visit.parts.memory
    requests, skills = session.roster.requests(), visit.parts.skills.proposed()
    problems, waiting = skills.problems, 0

    def rows(skip: int, most: int) -> list[Proposal]:
        return access.read(lambda ledger: session.queue.page(ledger, skip, most)) if waiting else []

    try:
        summary = access.read(MemoryView.summary)
        problems += (f"Cannot use {path}: {why}" for path, why in summary["problems"].items())
        waiting = summary["pending"]
    except AnymoError as error:  # The rest can still be decided.
        problems.append(str(error))
    proposals = visit.page(rows, _PROPOSALS)
    merges, calls = ([r for r in requests if bool(r.worker) == kind] for kind in (True, False))
    shown_merges = visit.page_of(merges, _OTHERS, "merges")
    counts = {"proposal": waiting, "tool call": len(calls), "merge": len(merges)}
    return render(
        visit,
        "review",
        proposals=proposals,
        tasks={p.item.run_id: session.roster.task(p.item.run_id) for p in proposals.rows},
        calls=visit.page_of(calls, _OTHERS, "calls"),
        is_shown_whole=is_shown_whole,
        merges=shown_merges,
        previews=[_preview(visit, request) for request in shown_merges.rows],
        skills=visit.page_of(
            [(f, decode_text(f.data)) for f, _ in skills.skills], _OTHERS, "skills"
        ),
        known_skills={file.name for file in visit.parts.skills.files()} if skills.skills else (),
        problems=problems,
        counts=counts | {"skill": len(skills.skills)},
        last=session.decisions[-1] if session.decisions else None,
        steps=session.setup.steps(),
    )


def decide(visit: PageRequest) -> Notice:
    is_approval = _is_approval(visit)
    items, seen = _as_shown(visit)
    with visit.parts.memory.as_seen(seen):
        decided = visit.workspace.memory.decide([item.id for item in items], approve=is_approval)
    what = brief(decided[0].key) if len(decided) == 1 else f"{len(decided):,} proposals"
    revisions = [(item.id, item.id if is_approval else "") for item in decided]
    return _remembered(visit, f"{'Approved' if is_approval else 'Rejected'} {what}", revisions)


def edit(visit: PageRequest) -> Notice:
    (item, *_), seen = _as_shown(visit)
    with visit.parts.memory.as_seen(seen):
        approved = visit.workspace.memory.approve(item.id, value=visit.get("value").rstrip())
    said = f"Approved {brief(item.key)} as you edited it"
    return _remembered(visit, said, [(item.id, approved.id)])


def undo(visit: PageRequest) -> Notice:
    decisions = visit.session.decisions
    if not decisions or decisions[-1].id != visit.get("decision"):
        raise ConflictError("That is no longer your latest decision.")
    last, queue = decisions.pop(), visit.session.queue
    ids = visit.parts.memory.write(lambda desk, _: take_back(desk, last.revisions))
    queue.first = [*ids, *queue.first][:1000]
    return Notice(f"Undone: {last.said}. Back in the queue.", goes_to="/", selects=ids[0])


def call(visit: PageRequest) -> Notice:
    run, is_approval = visit.get("run"), _is_approval(visit)
    answer(visit.workspace, run, visit.get("shown"), granted=is_approval)
    return _final(
        visit, f"{'Allowed' if is_approval else 'Denied'}. Go on with: anymo resume {run[:12]}"
    )


def skill(visit: PageRequest) -> Notice:
    skills, is_approval = visit.parts.skills, _is_approval(visit)
    if (file := skills.proposal(visit.get("name"))).version != visit.get("version"):
        raise ConflictError(f"The skill {file.name} has changed since it was shown.")
    skills.approve(file) if is_approval else skills.reject(file.name)
    return _final(visit, f"{'Approved' if is_approval else 'Rejected'} the skill {file.name}.")


def merge(visit: PageRequest) -> Notice:
    transaction, worker = visit.workspace.transaction(visit.get("run")), visit.get("worker")
    digest = visit.get("digest") or "none"
    if _is_approval(visit):
        merged = transaction.approve(worker, digest=digest, force=bool(visit.get("force"))).merged
        return _final(visit, f"Merged {worker}: {counted(len(merged), 'file')}.")
    if transaction.preview(worker).digest != digest:
        raise ConflictError(f"The change of {worker} is not as it was shown.")
    transaction.discard(worker)
    return _final(visit, f"Discarded the work of {worker}.")


def _is_approval(visit: PageRequest) -> bool:
    if visit.get("verdict") not in ("approve", "reject"):
        raise InputError("A verdict is approve or reject.")
    return visit.get("verdict") == "approve"


def _as_shown(visit: PageRequest) -> tuple[list[Item], dict[Slot, str | None]]:
    """Each `item` is a proposal's id, a dot, and the id of the value that it was compared with."""
    pairs = [field.partition(".")[::2] for field in visit.fields.getlist("item")]
    if not pairs:
        raise InputError("Select at least one proposal first.")
    found = visit.parts.memory.read(lambda ledger: [ledger.revision(id) for id, _ in pairs])
    if len(items := [item for item in found if item]) < len(pairs):
        raise ConflictError("That has been forgotten since it was shown.")
    if decided := next((item for item in items if item.status != "proposed"), None):
        raise ConflictError(f"{decided.key} no longer waits: it is {decided.status}.")
    return items, {item.slot: seen or None for item, (_, seen) in zip(items, pairs, strict=True)}


def _remembered(visit: PageRequest, said: str, revisions: list[tuple[str, str]]) -> Notice:
    visit.session.decisions.append(Decision(os.urandom(6).hex(), said, revisions))
    visit.session.setup.record("review")
    return Notice(f"{said}.", can_undo=True)


def _final(visit: PageRequest, said: str) -> Notice:
    """It cannot be undone, and an undo that reached past it would seem to have."""
    visit.session.decisions.clear()
    return Notice(said)


def _preview(visit: PageRequest, request: Request) -> Review | str:
    try:
        return visit.workspace.transaction(request.event.stream).preview(str(request.worker))
    except AnymoError as error:
        return str(error)
