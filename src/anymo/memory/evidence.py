"""The words that a proposal rests on. Only their places are stored, so they go with their event."""

import re
from collections.abc import Callable, Iterator

import msgspec

from anymo.log.events import Event, Log
from anymo.log.runs.tool_calls import command_in
from anymo.memory.items import Content, Revision, Span


class Quotation(msgspec.Struct, frozen=True):
    """Words from an event of the proposal's run.

    Attributes:
        seq: The event's number.
        quote: The words, as the log has them.
    """

    seq: int
    quote: str


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """Something in a run that may be worth remembering."""

    content: Content
    quotations: tuple[Quotation, ...]
    reason: str = ""
    is_known_by_its_key: bool = False  # Other words under the same key would say the same.
    is_the_only_one: bool = False  # Its key names a fact of which a person has just one.
    replaces: str = ""  # The key of an item that its words say holds no more.


Extractor = Callable[[str, int], list[Finding]]  # From a prompt and the number of its event.


def quotable_text(event: Event) -> str:
    """Return a task, a message's text, a call's command, or a result's error and output."""
    fields = event.payload if isinstance(event.payload, dict) else {}
    arguments = fields.get("arguments")
    if isinstance(arguments, dict):
        return command_in(arguments)
    texts = (fields.get(name) for name in ("text", "task", "error", "output"))
    return "\n".join(text for text in texts if text and isinstance(text, str))


def span_of(quotation: Quotation, log: Log, run_id: str) -> Span | None:
    """Return where the words are in their event, whatever the spacing, or None if they are not."""
    pattern = r"\s+".join(map(re.escape, quotation.quote.split()))
    found = re.search(pattern, _text_at(log, run_id, quotation.seq)) if pattern else None
    return (quotation.seq, found.start(), found.end()) if found else None


def quotations_for(revision: Revision, log: Log) -> Iterator[Quotation]:
    """Yield a revision's evidence, as far as this log still has it."""
    for seq, start, end in revision.evidence:
        quote = _text_at(log, revision.run_id, seq)[start:end] if revision.run_id else ""
        if quote:
            yield Quotation(seq, quote)


def overlap(one: Span, other: Span) -> bool:
    """Tell whether two spans share a character."""
    seq, start, end = one
    other_seq, other_start, other_end = other
    return seq == other_seq and start < other_end and other_start < end


def _text_at(log: Log, run_id: str, seq: int) -> str:
    event = next(log.read(run_id, seq), None)
    return quotable_text(event) if event else ""
