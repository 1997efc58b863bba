"""The page of all that waits for a decision, and those decisions."""

import os

from starlette.responses import Response

from anymo.agent.paused_runs import answer, is_shown_whole
from anymo.console.rendering import ELLIPSIS, LINE_WIDTH, render
from anymo.console.request import PageRequest
from anymo.console.session import Decision, Notice
from anymo.errors import AnymoError, ConflictError, InputError
from anymo.isolation.review import Review
from anymo.log.runs.status_view import Request
from anymo.memory.items import Item, Slot, risks_of
from anymo.memory.review import Proposal
from anymo.safety.text import abridged, counted, decode_text

_PROPOSALS_A_PAGE = 20
_OTHERS_A_PAGE = 5


def page(request: PageRequest) -> Response:
    """Show the proposals, paused tool calls, merges and skills that wait for a decision."""
    session = request.session
    approvals = session.run_status.requests()
    proposed = request.internals.skills.proposed()
    problems = proposed.problems
    waiting = 0
    try:
        counts = session.memory.counts()
        problems += (f"Cannot use {path}: {why}" for path, why in counts.problems.items())
        waiting = counts.pending
    except AnymoError as error:  # The rest can still be decided.
        problems.append(str(error))

    def rows(skip: int, most: int) -> list[Proposal]:
        return session.memory.proposals(skip, most) if waiting else []

    proposals = request.page(rows, _PROPOSALS_A_PAGE)
    run_ids = [proposal.item.run_id for proposal in proposals.rows]
    calls = [approval for approval in approvals if not approval.worker]
    merges = [approval for approval in approvals if approval.worker]
    shown_merges = request.page_of(merges, _OTHERS_A_PAGE, "merges")
    skills = [(file, decode_text(file.data), skill) for file, skill in proposed.skills]
    known_skills = {file.name for file in request.internals.skills.files()} if skills else set()
    return render(
        request,
        "review",
        proposals=proposals,
        tasks={run_id: session.run_status.task(run_id) for run_id in run_ids},
        calls=request.page_of(calls, _OTHERS_A_PAGE, "calls"),
        is_shown_whole=is_shown_whole,
        merges=shown_merges,
        previews=[_preview(request, approval) for approval in shown_merges.rows],
        skills=request.page_of(skills, _OTHERS_A_PAGE, "skills"),
        known_skills=known_skills,
        problems=problems,
        counts={
            "proposal": waiting,
            "tool call": len(calls),
            "merge": len(merges),
            "skill": len(skills),
        },
        last=session.decisions[-1] if session.decisions else None,
        steps=session.setup.steps(),
    )


def decide(request: PageRequest) -> Notice:
    """Approve or reject the selected proposals, unless memory changed since they were shown."""
    is_approval = _is_approval(request)
    items, seen = _as_shown(request)
    is_bulk = len(items) > 1 or bool(request.get("selection"))
    risky = {item.id for item in items if risks_of(item)} if is_approval and is_bulk else set()
    items = [item for item in items if item.id not in risky]
    left = f"Left {counted(len(risky), 'proposal')} with risks, to be approved one at a time."
    if not items:
        return Notice(left, is_error=True)
    with request.session.memory.as_seen(seen):
        decided = request.workspace.memory.decide([item.id for item in items], approve=is_approval)
    verdict = "Approved" if is_approval else "Rejected"
    what = _short_key(decided[0]) if len(decided) == 1 else f"{len(decided):,} proposals"
    revisions = [(item.id, item.id if is_approval else "") for item in decided]
    notice = _record_undoable(request, f"{verdict} {what}", revisions)
    return Notice(f"{notice.text} {left}", can_undo=True) if risky else notice


def edit(request: PageRequest) -> Notice:
    """Approve a proposal with the value that the person typed instead."""
    items, seen = _as_shown(request)
    item = items[0]
    with request.session.memory.as_seen(seen):
        approved = request.workspace.memory.approve(item.id, value=request.get("value").rstrip())
    summary = f"Approved {_short_key(item)} as you edited it"
    return _record_undoable(request, summary, [(item.id, approved.id)])


def undo(request: PageRequest) -> Notice:
    """Take back this console's latest decision, and put its proposals first in the queue."""
    decisions = request.session.decisions
    if not decisions or decisions[-1].id != request.get("decision"):
        raise ConflictError("That is no longer your latest decision.")
    last = decisions.pop()
    ids = request.session.memory.take_back(last.revisions)
    return Notice(f"Undone: {last.summary}. Back in the queue.", goes_to="/", selects=ids[0])


def decide_call(request: PageRequest) -> Notice:
    """Allow or deny the tool call at which a run is paused. The run is not resumed."""
    run_id = request.get("run")
    is_approval = _is_approval(request)
    answer(request.workspace, run_id, request.get("shown"), granted=is_approval)
    verdict = "Allowed" if is_approval else "Denied"
    return _record_final(request, f"{verdict}. Go on with: anymo resume {run_id[:12]}")


def decide_skill(request: PageRequest) -> Notice:
    """Approve or reject a proposed skill, unless it changed since it was shown."""
    skills = request.internals.skills
    is_approval = _is_approval(request)
    file = skills.proposal(request.get("name"))
    if file.version != request.get("version"):
        raise ConflictError(f"The skill {file.name} has changed since it was shown.")
    if is_approval:
        skills.approve(file)
        return _record_final(request, f"Approved the skill {file.name}.")
    skills.reject(file.name)
    return _record_final(request, f"Rejected the skill {file.name}.")


def decide_merge(request: PageRequest) -> Notice:
    """Merge or discard a worker's change, unless it changed since it was shown."""
    transaction = request.workspace.transaction(request.get("run"))
    worker = request.get("worker")
    digest = request.get("digest") or "none"  # A missing digest must not skip the comparison.
    if _is_approval(request):
        merged = transaction.approve(worker, digest=digest, force=bool(request.get("force"))).merged
        return _record_final(request, f"Merged {worker}: {counted(len(merged), 'file')}.")
    if transaction.preview(worker).digest != digest:
        raise ConflictError(f"The change of {worker} is not as it was shown.")
    transaction.discard(worker)
    return _record_final(request, f"Discarded the work of {worker}.")


def _short_key(item: Item) -> str:
    return abridged(item.key, LINE_WIDTH, ELLIPSIS)


def _is_approval(request: PageRequest) -> bool:
    if request.get("verdict") not in ("approve", "reject"):
        raise InputError("A verdict is approve or reject.")
    return request.get("verdict") == "approve"


def _as_shown(request: PageRequest) -> tuple[list[Item], dict[Slot, str | None]]:
    """Return the selected proposals, and the revision that the page showed for each key.

    Each `item` field is a proposal's id, a dot, and the id of the value it was compared with.
    """
    pairs = []
    for field in request.fields.getlist("item"):
        proposal_id, _, seen_id = field.partition(".")
        pairs.append((proposal_id, seen_id))
    if not pairs:
        raise InputError("Select at least one proposal first.")
    items = request.session.memory.revisions([id for id, _ in pairs])
    if len(items) < len(pairs):
        raise ConflictError("That has been forgotten since it was shown.")
    seen = {}
    for item, (_, seen_id) in zip(items, pairs, strict=True):
        if item.status != "proposed":
            raise ConflictError(f"{item.key} no longer waits: it is {item.status}.")
        seen[item.slot] = seen_id or None
    return items, seen


def _record_undoable(
    request: PageRequest, summary: str, revisions: list[tuple[str, str]]
) -> Notice:
    decision = Decision(id=os.urandom(6).hex(), summary=summary, revisions=revisions)
    request.session.decisions.append(decision)
    request.session.setup.record("review")
    return Notice(f"{summary}.", can_undo=True)


def _record_final(request: PageRequest, text: str) -> Notice:
    """Drop the earlier decisions, or undoing one would seem to have undone this one."""
    request.session.decisions.clear()
    return Notice(text)


def _preview(request: PageRequest, approval: Request) -> Review | str:
    """Return what a merge would change, or the reason why that cannot be shown."""
    try:
        return request.workspace.transaction(approval.event.stream).preview(str(approval.worker))
    except AnymoError as error:
        return str(error)
