"""Handing an agent to a new operator. Every step can be run again after an interruption."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from anymo.errors import AccessError, ChainError, InputError, NotFoundError, SyncError
from anymo.log.erasing import Forgotten
from anymo.memory.items import Content, checked_on_arrival, content_of
from anymo.storage.atomic import write_atomically
from anymo.storage.sync_link import Link, Token
from anymo.sync.attempt import new_agent_id
from anymo.sync.format.heads import digest_of
from anymo.sync.format.keys import Operator, PublicKey
from anymo.sync.links import Links, shareable
from anymo.sync.transfer import inclusion, offers, purging
from anymo.sync.transfer.offers import Offer
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.sync.chain.account import Call
    from anymo.sync.chain.anchor import Anchor, Consent


class Accepted(msgspec.Struct):
    """What became of each key in an accepted offer."""

    sender: str
    token: int | None
    added: list[str] = []
    waiting: list[str] = []  # Their keys have another value here.
    skipped: dict[str, str] = {}


class Transfer:
    """The steps of a handover: the sender offers, the recipient accepts, the sender finishes.

    A step calls its `show` with what is about to happen, which may raise to stop it.
    """

    def __init__(
        self, workspace: Workspace, operator: Operator, consent: "Consent" = lambda *_: None
    ) -> None:
        workspace.internals.actor.require_person("transfer an agent")
        self._internals = workspace.internals
        self._operator = operator
        self._consent = consent
        self._links = Links(self._internals.state, operator)

    def offer(
        self,
        to: PublicKey,
        out: Path,
        show: Callable[[Offer], None] = lambda _: None,
        *,
        include: Sequence[str] = (),
    ) -> Offer:
        """Write the agent's own memory to a file that only `to` can open, and offer the token.

        `include` names items of the project that go along.
        """
        if to == self._operator.public:
            raise InputError("That is your own public key. Ask the recipient for theirs.")
        if not offers.is_replaceable(out):
            raise InputError(f"{out} exists and is no transfer file. Choose another name.")
        with self._internals.state.locked("sync"):
            link = self._links.load()
            offer = self._make_offer(link, to, include)
            show(offer)
            file = offers.sealed(offer, self._operator)
            anchor = self._anchor(link.token) if link.token else None
            if anchor:
                call = self._approved_offer_call(anchor, to, file)
            try:
                write_atomically(out, file)
            except OSError as error:
                raise AccessError(f"Cannot write {out}: {error.strerror}.") from error
            link.offered_to = str(to)
            self._links.save(link)
            if anchor:
                anchor.owner.send(call)
            return offer

    def survey(self) -> purging.Purge:
        """List what `finish` would erase and keep if it ran now."""
        return purging.survey(self._internals, self._links.load().store)

    def withdraw(self) -> None:
        """Take the offer back. A file that was already sent stays readable to its recipient."""
        with self._internals.state.locked("sync"):
            link = self._links.load()
            _require_offer(link)
            if link.token:
                from anymo.sync.chain.anchor import NOBODY, spend

                anchor = self._anchor(link.token)
                state = anchor.state()
                if state.owner != anchor.owner.address:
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
        """Take over the agent in a transfer file. If `sender` is given, refuse any other."""
        offer = offers.opened(file, self._operator)
        if sender and offer.sender != str(sender):
            raise SyncError(f"The offer comes from another operator: {offer.sender}")
        contents = [checked_on_arrival(item) for item in offer.items]
        with self._internals.state.locked("sync"):
            link = self._links.load()
            if link.agent not in ("", offer.agent) or (link.token and not link.agent):
                raise SyncError("This workspace has another agent. Accept in a new folder.")
            show(offer)
            if offer.token:
                self._take_token(offer, offer.token, digest_of(file))
            # The old agent key never arrives. The first sync makes a new one.
            link.agent = offer.agent
            link.token = offer.token or link.token
            self._links.save(link)
            taken = self._internals.memory.ownership().take_over(contents)
            return Accepted(
                sender=offer.sender,
                token=offer.token.id if offer.token else None,
                added=taken.added,
                waiting=taken.waiting,
                skipped=taken.skipped,
            )

    def finish(self, show: Callable[[purging.Purge], None] = lambda _: None) -> Forgotten:
        """Erase the former operator's memory and runs here, once the token has moved."""
        with self._internals.state.locked("sync"):
            link = self._links.load()
            # A token that has moved also lets the former operator's other machines be purged.
            has_moved = link.token and not self._anchor(link.token).is_ours()
            if not has_moved:
                _require_offer(link)
                if link.token:
                    raise ChainError(
                        "The token is still yours, so nothing was purged. Wait for the recipient "
                        "to accept, or run `anymo transfer withdraw`."
                    )
            show(self.survey())
            outcome = purging.purge(self._internals)
            self._links.remove()
            return outcome

    def _make_offer(self, link: Link, to: PublicKey, include: Sequence[str]) -> Offer:
        items = self._travelling_items(include)
        if not items:
            raise NotFoundError(
                "The agent has no memory of its own to hand over. Only the types "
                "agent-identity, agent-persona and agent-learned travel, and what "
                "--include KEY adds."
            )
        return Offer(
            agent=link.agent or new_agent_id(self._internals, self._operator),
            sender=str(self._operator.public),
            recipient=str(to),
            token=shareable(link.token) if link.token else None,
            items=items,
        )

    def _travelling_items(self, include: Sequence[str]) -> list[Content]:
        ownership = self._internals.memory.ownership()
        own = ownership.items()
        travelling = {item.id: item for item in own if ownership.is_the_agents(item)}
        others = self._internals.memory.approved.where_trusted().list() if include else []
        for name in include:
            item = inclusion.named_item(name, own, others)
            if item.id not in travelling:
                inclusion.require_includable(item)
                travelling[item.id] = item
        return [content_of(item) for item in travelling.values()]

    def _approved_offer_call(self, anchor: "Anchor", to: PublicKey, file: bytes) -> "Call":
        """Prepare the call that offers the token with this file, and get consent to its cost."""
        from anymo.sync.chain.account import address_of
        from anymo.sync.chain.anchor import approve_cost

        call = anchor.offer(address_of(to.wallet), digest_of(file))
        approve_cost(anchor.owner, "Offering the token", anchor.owner.cost(call), self._consent)
        return call

    def _take_token(self, offer: Offer, token: Token, file_hash: str) -> None:
        from anymo.sync.chain.account import address_of
        from anymo.sync.chain.anchor import spend

        anchor = self._anchor(token)
        state = anchor.state()
        if state.owner == anchor.owner.address:
            return  # An earlier run of this step has taken it.
        is_on_offer = (
            state.owner == address_of(PublicKey.parse(offer.sender).wallet)
            and state.recipient == anchor.owner.address
            and state.offer == file_hash
        )
        if not is_on_offer:
            raise ChainError(
                f"Token {token.id} is not on offer to you with this file: the offer was "
                "withdrawn, replaced or never confirmed. Ask for a new one."
            )
        spend(anchor.owner, "Accepting the token", anchor.accept(file_hash), self._consent)

    def _anchor(self, token: Token) -> "Anchor":
        from anymo.sync.chain.anchor import Anchor

        return Anchor(token, self._operator)


def _require_offer(link: Link) -> None:
    if not link.offered_to:
        raise NotFoundError("No transfer is under way. `anymo transfer offer` starts one.")
