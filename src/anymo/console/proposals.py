"""The cards of proposed memory, and the decisions on them. They serve a user's memory too."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec

from anymo.console.editing import dropped_labels, edit_in, fields_of
from anymo.console.rendering import ELLIPSIS, LINE_WIDTH
from anymo.console.request import PageRequest
from anymo.console.session import Decision, Notice, Offer
from anymo.errors import ConflictError, InputError
from anymo.memory.curating import Choice, Curator, contested
from anymo.memory.edits import Edit
from anymo.memory.items import Item
from anymo.memory.paging import Browser
from anymo.memory.review import Proposal
from anymo.safety.text import abridged, counted

_A_PAGE = 20
_VERDICTS = ("approve", "replace", "both", "reject")


class Queue(msgspec.Struct, frozen=True, kw_only=True):
    """The proposals of the workspace, or of one user."""

    browser: Browser
    curator: Curator
    address: str = "/"  # The address of its page.
    actions: str = "/review"  # How the addresses of its forms start.

    @classmethod
    def of(cls, request: PageRequest) -> "Queue":
        """Return the workspace's own queue."""
        return cls(browser=request.session.memory, curator=request.session.curator)


def cards(request: PageRequest, queue: Queue, *, is_empty: bool) -> dict[str, Any]:
    """Return the values with which proposals.html shows a page of the queue."""

    def rows(skip: int, most: int) -> list[Proposal]:
        return [] if is_empty else queue.browser.proposals(skip, most)

    page = request.page(rows, _A_PAGE)
    items = [proposal.item for proposal in page.rows]
    notice = request.session.notices.get(request.get("notice"))
    undone_edits = notice.undone_edits if notice else {}
    own = [each for each in list(request.session.decisions) if each.queue == queue.address]
    last = own[-1] if own and queue.browser.is_trusted() else None
    return {
        "actions": queue.actions,
        "proposals": page,
        "competitors": queue.browser.competitors(items) if items else {},
        "drafts": {
            id: fields_of(edited)
            for id, edited_id in undone_edits.items()
            for edited in queue.browser.revisions([edited_id])
        },
        "last": last,
        "last_summary": _summary(queue, last) if last else "",
    }


def decide(request: PageRequest, queue: Queue | None = None) -> Notice:
    """Approve or reject the selected proposals, with any edits that were typed for them."""
    queue = queue or Queue.of(request)
    verdict = request.get("verdict")
    if verdict not in _VERDICTS:
        raise InputError("A verdict is approve or reject.")
    choices = _choices(request, queue)
    if verdict == "reject":
        queue.curator.reject(choices)
        return _recorded(request, queue, [(choice.item.id, "") for choice in choices])
    remark = ""
    if len(choices) > 1 or request.get("selection"):
        choices, remark = _fit_for_bulk(choices)
    if not choices:
        return Notice(remark.strip(), is_error=True)
    return _approve(request, queue, choices, remark)


def edit(request: PageRequest, queue: Queue | None = None) -> Notice:
    """Approve one proposal as the person typed it."""
    queue = queue or Queue.of(request)
    choice = msgspec.structs.replace(_choices(request, queue)[0], edit=edit_in(request))
    return _approve(request, queue, [choice])


def undo(request: PageRequest, queue: Queue | None = None) -> Notice:
    """Take back the decision that the form names, and put its proposals first in the queue."""
    queue = queue or Queue.of(request)
    decision = request.session.take_decision(request.get("decision"), queue.address)
    summary = _summary(queue, decision)
    ids = queue.browser.take_back(decision.revisions)
    undone_edits = {
        ids[old_id]: approved_id
        for old_id, approved_id in decision.revisions
        if old_id in decision.edited
    }
    return Notice(
        f"Undone: {summary}. Back in the queue.",
        goes_to=queue.address,
        selects=next(iter(ids.values())),
        offer=_redo(queue, decision, list(ids.values()), undone_edits),
        undone_edits=undone_edits,
    )


def _redo(queue: Queue, decision: Decision, ids: list[str], edits: dict[str, str]) -> Offer:
    """The form that makes the same decision again."""
    fields = [("verdict", decision.verdict), ("rival", decision.rival)]
    for item in queue.browser.revisions(ids):
        held = queue.browser.key_state(item).item
        fields.append(("item", f"{item.id}.{held.id if held else ''}"))
    fields += [(f"{id}.like", edited_id) for id, edited_id in edits.items()]
    return Offer("Redo", f"{queue.actions}/decide", fields)


def _choices(request: PageRequest, queue: Queue) -> list[Choice]:
    """Each `item` field is a proposal's id, a dot, and the id of the value it was compared with."""
    seen = {}
    for field in request.fields.getlist("item"):
        proposal_id, _, compared_id = field.partition(".")
        seen[proposal_id] = compared_id
    if not seen:
        raise InputError("Select at least one proposal first.")
    verdict = request.get("verdict")
    rival = _revisions(queue, [request.get("rival")])[0] if verdict == "replace" else None
    choices = []
    for item in _revisions(queue, list(seen)):
        if item.status != "proposed":
            raise ConflictError(f"{item.key} no longer waits: it is {item.status}.")
        choice = Choice(
            item=item,
            seen=seen[item.id] or None,
            edit=_edit_for(item, request, queue),
            rival=rival,
            keeps_both=verdict == "both",
        )
        choices.append(choice)
    return choices


def _edit_for(item: Item, request: PageRequest, queue: Queue) -> Edit | None:
    """What was typed in the card's editor, or else the edit that a redo names."""
    if request.get(f"{item.id}.whole"):
        return edit_in(request, f"{item.id}.")
    like = request.get(f"{item.id}.like")
    return Edit.to(_revisions(queue, [like])[0]) if like else None


def _revisions(queue: Queue, ids: list[str]) -> list[Item]:
    items = queue.browser.revisions(ids)
    if len(items) < len(ids):
        raise ConflictError("That has been forgotten since it was shown.")
    return items


def _fit_for_bulk(choices: list[Choice]) -> tuple[list[Choice], str]:
    """Leave out what must be decided singly. Return the rest, and a remark on what was left out."""
    rivals = contested(choices)
    risky = [choice for choice in choices if choice not in rivals and choice.risks]
    remark = ""
    if risky:
        count = counted(len(risky), "proposal")
        remark += f" Left {count} with risks, to be approved one at a time."
    if rivals:
        keys = _short(", ".join(dict.fromkeys(choice.item.key for choice in rivals)))
        remark += f" Left {len(rivals)} rivals for {keys}: a key has only one value, so choose one."
    return [choice for choice in choices if choice not in (*rivals, *risky)], remark


def _approve(request: PageRequest, queue: Queue, choices: list[Choice], remark: str = "") -> Notice:
    approved = queue.curator.approve(choices)
    if len(choices) == 1 and choices[0].edit:
        _, saved = approved[0]
        remark = dropped_labels(choices[0].edit, saved) + remark
    unedited = {choice.item.id for choice in choices if not choice.edit}
    revisions = [(id, item.id) for id, item in approved]
    edited = frozenset(id for id, _ in revisions if id not in unedited)
    return _recorded(request, queue, revisions, edited=edited, remark=remark)


def _recorded(
    request: PageRequest,
    queue: Queue,
    revisions: Sequence[tuple[str, str]],
    *,
    edited: frozenset[str] = frozenset(),
    remark: str = "",
) -> Notice:
    """Keep a decision so that it can be undone. `revisions` is as in `Decision`."""
    _, approved_id = revisions[0]
    verdict = request.get("verdict") if request.get("verdict") in ("replace", "both") else "approve"
    decision = Decision(
        id=os.urandom(6).hex(),
        queue=queue.address,
        verdict=verdict if approved_id else "reject",
        rival=request.get("rival") if verdict == "replace" else "",
        revisions=revisions,
        edited=edited,
    )
    request.session.decisions.append(decision)
    request.session.setup.record("review")
    offer = Offer("Undo", f"{queue.actions}/undo", [("decision", decision.id)], key="u")
    return Notice(f"{_summary(queue, decision)}.{remark}", offer=offer)


def _summary(queue: Queue, decision: Decision) -> str:
    """Put a decision in words. Its keys are looked up now, since they may have been forgotten."""
    verb = "Rejected" if decision.verdict == "reject" else "Approved"
    if len(decision.revisions) > 1:
        edits = f", {len(decision.edited)} as you edited" if decision.edited else ""
        return f"{verb} {len(decision.revisions):,} proposals{edits}"
    ((id, _),) = decision.revisions
    keys = {item.id: _short(item.key) for item in queue.browser.revisions([id, decision.rival])}
    summary = f"{verb} {keys.get(id, 'a proposal')}"
    if decision.edited:
        summary += " as you edited it"
    if decision.rival in keys:
        summary += f" in place of {keys[decision.rival]}"
    return summary


def _short(text: str) -> str:
    return abridged(text, LINE_WIDTH, ELLIPSIS)
