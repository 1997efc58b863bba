"""Handing an agent to a new operator. Every step can be run again after an interruption."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from anymo.errors import AccessError, ChainError, InputError, NotFoundError, SyncError
from anymo.log.erasing import Forgotten
from anymo.memory.items import Content, content_of, partition_of
from anymo.memory.replication import cleaned
from anymo.memory.store.team_filter import is_the_teams
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.actor import require_person
from anymo.safety.threats import find_threat
from anymo.storage.atomic import write_atomically
from anymo.storage.sync_link import Link, Token
from anymo.sync.attempt import new_agent_id
from anymo.sync.format.heads import digest_of
from anymo.sync.format.keys import Operator, PublicKey
from anymo.sync.links import Links, shareable
from anymo.sync.transfer import offers, purging
from anymo.sync.transfer.offers import Offer
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.anchor import Anchor, Consent


class Accepted(msgspec.Struct):
    sender: str
    token: int | None
    added: list[str] = []
    waiting: list[str] = []  # Their keys have another value here.
    skipped: dict[str, str] = {}


class Transfer:
    """Each `show` is called with what is about to happen, and may raise to stop it."""

    def __init__(
        self, workspace: Workspace, operator: Operator, consent: "Consent" = lambda *_: None
    ) -> None:
        require_person("transfer an agent")
        self._workspace, self._parts = workspace, workspace.internals
        self._operator, self._consent = operator, consent
        self._links = Links(self._parts.state, operator)

    def offer(
        self, to: PublicKey, out: Path, show: Callable[[Offer], None] = lambda _: None
    ) -> Offer:
        if to == self._operator.public:
            raise InputError("That is your own public key. Ask the recipient for theirs.")
        if not offers.is_replaceable(out):
            raise InputError(f"{out} exists and is no transfer file. Choose another name.")
        with self._parts.state.locked("sync"):
            link, held = self._links.load(), self._workspace.memory.list()
            own = (item for item in held if not is_the_teams(item.slot, self._parts.log))
            items = [content_of(item) for item in own if partition_of(item.type) == "agent"]
            if not items:
                raise NotFoundError(
                    "The agent has no memory of its own to hand over. Only the types "
                    "agent-identity, agent-persona and agent-learned travel."
                )
            agent, token = link.agent or new_agent_id(self._parts, self._operator), link.token
            sender = str(self._operator.public)
            show(offer := Offer(agent, sender, str(to), token and shareable(token), items))
            file, anchor = offers.sealed(offer, self._operator), token and self._anchor(token)
            if anchor:
                from anymo.sync.chain.account import address_of
                from anymo.sync.chain.anchor import pay

                call = anchor.offer(address_of(to.wallet), digest_of(file))
                pay(anchor.owner, "Offering the token", anchor.owner.cost(call), self._consent)
            try:
                write_atomically(out, file)
            except OSError as error:
                raise AccessError(f"Cannot write {out}: {error.strerror}.") from error
            link.offered_to = str(to)
            self._links.save(link)
            if anchor:
                anchor.owner.send(call)
            return offer

    def withdraw(self) -> None:
        with self._parts.state.locked("sync"):
            link = self._offered()
            if link.token:
                from anymo.sync.chain.anchor import NOBODY, spend

                anchor = self._anchor(link.token)
                if (state := anchor.state()).owner != anchor.owner.address:
                    raise ChainError("The offer has been accepted. Run `anymo transfer finish`.")
                if state.recipient:
                    spend(anchor.owner, "Withdrawing", anchor.offer(NOBODY, ""), self._consent)
            link.offered_to = ""
            self._links.save(link)

    def accept(
        self,
        file: bytes,
        sender: PublicKey | None = None,
        show: Callable[[Offer], None] = lambda _: None,
    ) -> Accepted:
        offer = offers.opened(file, self._operator)
        if sender and offer.sender != str(sender):
            raise SyncError(f"The offer comes from another operator: {offer.sender}")
        contents = [*map(cleaned, offer.items)]
        with self._parts.state.locked("sync"):
            link = self._links.load()
            if link.agent not in ("", offer.agent) or (link.token and not link.agent):
                raise SyncError("This workspace has another agent. Accept in a new folder.")
            show(offer)
            if offer.token:
                self._take_token(offer, offer.token, digest_of(file))
            # The old agent key never arrives. The first sync makes a new one.
            link.agent, link.token = offer.agent, offer.token or link.token
            self._links.save(link)
            report = Accepted(offer.sender, offer.token.id if offer.token else None)
            return self._parts.memory.write(lambda desk, _: _add(desk, contents, report))

    def finish(self, show: Callable[[purging.Purge], None] = lambda _: None) -> Forgotten:
        with self._parts.state.locked("sync"):
            link = self._links.load()
            # A token that has moved also lets the former operator's other machines be purged.
            if not link.token or self._anchor(link.token).is_ours():
                self._offered()
                if link.token:
                    raise ChainError(
                        "The token is still yours, so nothing was purged. Wait for the recipient "
                        "to accept, or run `anymo transfer withdraw`."
                    )
            show(purging.survey(self._parts, link.store))
            outcome = purging.purge(self._parts)
            self._links.remove()
            return outcome

    def _take_token(self, offer: Offer, token: Token, file_hash: str) -> None:
        from anymo.sync.chain.account import address_of
        from anymo.sync.chain.anchor import spend

        anchor = self._anchor(token)
        state, own = anchor.state(), anchor.owner.address
        if state.owner != own:
            owner = address_of(PublicKey.parse(offer.sender).wallet)
            if (state.owner, state.recipient, state.offer) != (owner, own, file_hash):
                raise ChainError(
                    f"Token {token.id} is not on offer to you with this file: the offer was "
                    "withdrawn, replaced or never confirmed. Ask for a new one."
                )
            spend(anchor.owner, "Accepting the token", anchor.accept(file_hash), self._consent)

    def _offered(self) -> Link:
        if not (link := self._links.load()).offered_to:
            raise NotFoundError("No transfer is under way. `anymo transfer offer` starts one.")
        return link

    def _anchor(self, token: Token) -> "Anchor":
        from anymo.sync.chain.anchor import Anchor

        return Anchor(token, self._operator)


def _add(desk: MemoryWriter, contents: list[Content], report: Accepted) -> Accepted:
    events: list[tuple[str, Any]] = []
    for content in {content.slot: desk.completed(content) for content in contents}.values():
        if pattern := find_threat(content.text):
            report.skipped[content.key] = f"it matches the threat pattern {pattern}"
        elif desk.ledger.has_tombstone(desk.tombstone(content.slot)):
            report.skipped[content.key] = "its key was forgotten here"
        elif not any(map(content.says_the_same_as, desk.ledger.revisions(content.slot))):
            is_free = desk.ledger.item(content.slot) is None
            events.append(desk.draft(content, approved=is_free, origin="transfer"))
            (report.added if is_free else report.waiting).append(content.key)
    desk.append(events)
    return report
