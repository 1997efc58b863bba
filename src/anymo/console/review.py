"""The page of all that waits for a decision, and those decisions."""

import os
from typing import Any

from starlette.responses import Response

from anymo.agent.waiting import answer
from anymo.console.rendering import render
from anymo.console.session import Decision, Notice
from anymo.console.visit import Visit
from anymo.errors import AnymoError, ConflictError, InputError
from anymo.log.events import Event
from anymo.memory.items import Item, Slot
from anymo.memory.ledger import Ledger
from anymo.memory.review import take_back
from anymo.safety.processes import LEFT_OUT
from anymo.safety.text import decode_text

_PROPOSALS, _OTHERS = 20, 5


def page(visit: Visit) -> Response:
    session, access = visit.session, visit.parts.memory
    proposals = visit.page(
        lambda skip, most: access.read(lambda ledger: session.queue.page(ledger, skip, most)),
        _PROPOSALS,
    )
    requests, skills = session.roster.requests(), visit.parts.skills.proposed()
    merges = visit.page_of([r for r in requests if "worker" in r[0].payload], _OTHERS, "merges")
    calls = visit.page_of([r for r in requests if "worker" not in r[0].payload], _OTHERS, "calls")
    summary = access.read(Ledger.summary)
    return render(
        visit,
        "review",
        proposals=proposals,
        tasks={p.item.run_id: session.roster.task(p.item.run_id) for p in proposals.rows},
        calls=calls,
        left_out=LEFT_OUT,
        merges=merges,
        previews=[_preview(visit, request) for request, _ in merges.rows],
        skills=visit.page_of(
            [(f, decode_text(f.data)) for f, _ in skills.skills], _OTHERS, "skills"
        ),
        known_skills={file.name for file in visit.parts.skills.files()} if skills.skills else (),
        problems=[*skills.problems, *(f"{p}: {why}" for p, why in summary["problems"].items())],
        total=summary["pending"] + len(requests) + len(skills.skills),
        last=session.decisions[-1] if session.decisions else None,
        steps=session.setup.steps(),
    )


def decide(visit: Visit) -> Notice:
    is_approval = _is_approval(visit)
    items, seen = _as_shown(visit)
    with visit.parts.memory.as_seen(seen):
        decided = visit.workspace.memory.decide([item.id for item in items], approve=is_approval)
    _remember(visit, [(item.id, item.id if is_approval else "") for item in decided])
    what = decided[0].key if len(decided) == 1 else f"{len(decided):,} proposals"
    return Notice(f"{'Approved' if is_approval else 'Rejected'} {what}.")


def edit(visit: Visit) -> Notice:
    (item, *_), seen = _as_shown(visit)
    with visit.parts.memory.as_seen(seen):
        approved = visit.workspace.memory.approve(item.id, value=visit.get("value").rstrip())
    _remember(visit, [(item.id, approved.id)])
    return Notice(f"Approved {item.key} as you edited it.")


def undo(visit: Visit) -> Notice:
    decisions = visit.session.decisions
    if not decisions or decisions[-1].id != visit.get("decision"):
        raise ConflictError("That is no longer your latest decision.")
    revisions = decisions.pop().revisions
    visit.parts.memory.write(lambda desk, _: take_back(desk, revisions))
    return Notice(f"Undone. {'It waits' if len(revisions) == 1 else 'They wait'} for review again.")


def call(visit: Visit) -> Notice:
    run, is_approval = visit.get("run"), _is_approval(visit)
    answer(visit.workspace, run, visit.number("seq", 0), granted=is_approval)
    return Notice(f"{'Allowed' if is_approval else 'Denied'}. Go on with: anymo resume {run[:12]}")


def skill(visit: Visit) -> Notice:
    skills, is_approval = visit.parts.skills, _is_approval(visit)
    if (file := skills.proposal(visit.get("name"))).version != visit.get("version"):
        raise ConflictError(f"The skill {file.name} has changed since it was shown.")
    skills.approve(file) if is_approval else skills.reject(file.name)
    return Notice(f"{'Approved' if is_approval else 'Rejected'} the skill {file.name}.")


def merge(visit: Visit) -> Notice:
    transaction, worker = visit.workspace.transaction(visit.get("run")), visit.get("worker")
    digest = visit.get("digest") or "none"
    if _is_approval(visit):
        merged = transaction.approve(worker, digest=digest, force=bool(visit.get("force"))).merged
        return Notice(f"Merged {worker}: {len(merged):,} file{'s' * (len(merged) != 1)}.")
    if transaction.preview(worker).digest != digest:
        raise ConflictError(f"The change of {worker} is not as it was shown.")
    transaction.discard(worker)
    return Notice(f"Discarded the work of {worker}.")


def _is_approval(visit: Visit) -> bool:
    if visit.get("verdict") not in ("approve", "reject"):
        raise InputError("A verdict is approve or reject.")
    return visit.get("verdict") == "approve"


def _as_shown(visit: Visit) -> tuple[list[Item], dict[Slot, str | None]]:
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


def _remember(visit: Visit, revisions: list[tuple[str, str]]) -> None:
    visit.session.decisions.append(Decision(os.urandom(6).hex(), revisions))
    visit.session.setup.record("review")


def _preview(visit: Visit, request: Event) -> Any:
    try:
        return visit.workspace.transaction(request.stream).preview(str(request.payload["worker"]))
    except AnymoError as error:
        return str(error)
