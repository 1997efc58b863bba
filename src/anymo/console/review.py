"""The page of all that waits for a decision, and the decisions on calls, merges and skills."""

from starlette.responses import Response

from anymo.agent.paused_runs import answer, is_shown_whole
from anymo.console.proposals import Queue, cards
from anymo.console.rendering import render
from anymo.console.request import PageRequest
from anymo.console.session import Notice
from anymo.errors import AnymoError, ConflictError, InputError
from anymo.isolation.review import Review
from anymo.log.runs.status_view import Request
from anymo.safety.text import counted, decode_text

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
    calls = [approval for approval in approvals if not approval.worker]
    merges = [approval for approval in approvals if approval.worker]
    shown_merges = request.page_of(merges, _OTHERS_A_PAGE, "merges")
    skills = [(file, decode_text(file.data), skill) for file, skill in proposed.skills]
    known_skills = {file.name for file in request.internals.skills.files()} if skills else set()
    return render(
        request,
        "review",
        **cards(request, Queue.of(request), is_empty=not waiting),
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
        steps=session.setup.steps(),
    )


def decide_call(request: PageRequest) -> Notice:
    """Allow or deny the tool call at which a run is paused. The run is not resumed."""
    run_id = request.get("run")
    is_approval = _is_approval(request)
    answer(request.workspace, run_id, request.get("shown"), granted=is_approval)
    verdict = "Allowed" if is_approval else "Denied"
    return _final_notice(request, f"{verdict}. Go on with: anymo resume {run_id[:12]}")


def decide_skill(request: PageRequest) -> Notice:
    """Approve or reject a proposed skill, unless it changed since it was shown."""
    skills = request.internals.skills
    is_approval = _is_approval(request)
    file = skills.proposal(request.get("name"))
    if file.version != request.get("version"):
        raise ConflictError(f"The skill {file.name} has changed since it was shown.")
    if is_approval:
        skills.approve(file)
        return _final_notice(request, f"Approved the skill {file.name}.")
    skills.reject(file.name)
    return _final_notice(request, f"Rejected the skill {file.name}.")


def decide_merge(request: PageRequest) -> Notice:
    """Merge or discard a worker's change, unless it changed since it was shown."""
    transaction = request.workspace.transaction(request.get("run"))
    worker = request.get("worker")
    digest = request.get("digest") or "none"  # A missing digest must not skip the comparison.
    if _is_approval(request):
        merged = transaction.approve(worker, digest=digest, force=bool(request.get("force"))).merged
        return _final_notice(request, f"Merged {worker}: {counted(len(merged), 'file')}.")
    if transaction.preview(worker).digest != digest:
        raise ConflictError(f"The change of {worker} is not as it was shown.")
    transaction.discard(worker)
    return _final_notice(request, f"Discarded the work of {worker}.")


def _is_approval(request: PageRequest) -> bool:
    if request.get("verdict") not in ("approve", "reject"):
        raise InputError("A verdict is approve or reject.")
    return request.get("verdict") == "approve"


def _final_notice(request: PageRequest, text: str) -> Notice:
    """Tell of a decision that cannot be undone. Undo is withdrawn, or it would seem to apply."""
    request.session.decisions.clear()
    return Notice(text)


def _preview(request: PageRequest, approval: Request) -> Review | str:
    """Return what a merge would change, or the reason why that cannot be shown."""
    try:
        return request.workspace.transaction(approval.event.stream).preview(str(approval.worker))
    except AnymoError as error:
        return str(error)
