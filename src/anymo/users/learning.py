"""Turns what a user has just said into proposals, and approves them if the application does."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from anymo.errors import AnymoError, ConflictError, NotFoundError
from anymo.learning.by_model import OF_A_USER, Model, batches_of, findings_by
from anymo.learning.personal_facts import facts_and_requests_in, outdated_by
from anymo.memory.evidence import Finding
from anymo.memory.items import Item, risks_of
from anymo.users.parts import Host, UserParts

MOST_WAITING = 200
_logger = logging.getLogger("anymo")


def findings_of(host: Host, said: Mapping[int, str]) -> list[Finding]:
    """Find what lasts in a user's messages, which are given by the numbers of their events.

    The messages are stored by now, so a model that fails gives way to the rules.
    """
    try:
        with host.model() as model:
            if model:
                return _by_the_model(model, said)
    except AnymoError as error:
        _logger.warning("The rules learned from these messages, and not the model: %s", error)
    return _by_the_rules(said)


def propose(parts: UserParts, findings: list[Finding], *, approve: bool) -> list[Item]:
    """Queue the findings in order, and return those that are new, as they then stand."""
    new = []
    for finding in findings:
        try:
            ready = _with_key_and_replaced(finding, parts)
            learned = parts.memory.proposer.learn(parts.run_id, [ready], most=MOST_WAITING)
        except (NotFoundError, ConflictError):
            # Another process has just removed or forgotten its key. The messages are stored.
            continue
        if learned.is_capped:
            _logger.warning("A user has %d proposals that wait, and gets no more.", MOST_WAITING)
            break
        for item in learned.items:
            standing = _approved_if_safe(item, parts) if approve else item
            if not item.duplicate or standing.status != item.status:
                new.append(standing)
    return new


def _by_the_model(model: Model, said: Mapping[int, str]) -> list[Finding]:
    findings = []
    for messages in batches_of(said, model.window_tokens):
        found = findings_by(model.ask, messages, OF_A_USER)
        if found is None:
            _logger.warning("The model's reply was not a JSON list, so the rules stood in for it.")
            found = _by_the_rules({seq: said[seq] for seq in messages})
        findings += found
    return findings


def _by_the_rules(said: Mapping[int, str]) -> list[Finding]:
    return [each for seq, text in said.items() for each in facts_and_requests_in(text, seq)]


def _with_key_and_replaced(finding: Finding, parts: UserParts) -> Finding:
    """Give a finding a key that overwrites nothing by chance, and name the item it outdates."""
    content = finding.content
    approved = parts.memory.approved.list()
    if not finding.is_the_only_one:
        content = parts.memory.under_a_free_key(content)
    in_namespace = (item for item in approved if item.namespace == content.namespace)
    others = [item for item in in_namespace if item.key != content.key]
    outdated = outdated_by(finding.quotations[0].quote, others)
    return replace(finding, content=content, replaces=outdated.key if outdated else "")


def _approved_if_safe(item: Item, parts: UserParts) -> Item:
    if item.status == "proposed" and not parts.host.actor.is_agent():
        with suppress(ConflictError):  # Another process has decided on it.
            # For a duplicate, `item` has the new wording. The stored one is what gets approved.
            waiting = [each for each in parts.memory.waiting() if each.id == item.id]
            if waiting and not risks_of(waiting[0]):
                return parts.memory.api.approve(item.id)
    return item
