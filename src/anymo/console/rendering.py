"""Templates, in which every value is text unless one of these filters made it."""

import re
from collections.abc import Iterator
from datetime import datetime
from difflib import SequenceMatcher
from itertools import groupby, islice
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse, Response

from anymo.console.request import PageRequest
from anymo.log.runs.payload_text import payload_text
from anymo.log.times import local_time
from anymo.memory.items import Item, partition_of
from anymo.memory.review import ORIGINS, reviewed
from anymo.safety.text import abridged, counted, inert

_LONGEST_RENDERED = 100_000
_MOST_COMPARED = 2000  # Lines or words. Comparing takes quadratic time.
_CONTEXT, _MOST_ELEMENTS = 3, 400
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_IDS = ("call_id", "approval_id", "pending", "sha256")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MARKDOWN.disable("image")  # What is left of one is a link.


def render(visit: PageRequest, template: str, *, status: int = 200, **values: Any) -> Response:
    notice = visit.session.notices.pop(visit.get("notice"), None)
    page = _TEMPLATES.get_template(f"{template}.html").render(visit=visit, notice=notice, **values)
    return HTMLResponse(page.encode("utf-8", "backslashreplace"), status)


def _shown(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        text = inert(value.replace("\r\n", "\n"))
        return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return "" if value is None else value


def _markdown(text: str) -> Markup:
    if len(text := _shown(text)) > _LONGEST_RENDERED:
        return Markup("<pre>{}</pre>").format(text)
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # A table's alignment, which the policy would block.
        if token.type.startswith("heading_"):  # Below the page's own.
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _changes(new: Item | None, old: Item | None) -> Iterator[tuple[str, str]]:
    """Lines with their sign. Where a few lines replace as many, the changed words are marked."""
    before, after = reviewed(old, new), reviewed(new, old)
    for kind, start, end, first, last in _opcodes(before, after):
        gone, come = before[start:end], after[first:last]
        if kind == "equal":
            head, tail = _CONTEXT * bool(start), _CONTEXT * (end < len(before))
            if len(gone) > head + tail + 1:
                yield from ((" ", line) for line in gone[:head])
                yield "@", f"{len(gone) - head - tail:,} lines stay the same"
                gone = gone[len(gone) - tail :]
            yield from ((" ", line) for line in gone)
            continue
        if len(gone) == len(come) <= 20:
            pairs = [*map(_marked_words, gone, come)]
            gone, come = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        yield from (("-", line) for line in gone)
        yield from (("+", line) for line in come)


def _opcodes(old: list[str], new: list[str]) -> list[tuple[Any, int, int, int, int]]:
    if len(old) + len(new) > _MOST_COMPARED:
        return [("replace", 0, len(old), 0, len(new))]
    return [*SequenceMatcher(None, old, new).get_opcodes()]


def _marked_words(old: str, new: str) -> tuple[str, str]:
    before, after = (re.findall(r"\w+|\W", line) for line in (old, new))
    sides = Markup(), Markup()
    for kind, start, end, first, last in _opcodes(before, after):
        pieces = "".join(before[start:end]), "".join(after[first:last])
        form = Markup("{}" if kind == "equal" else "<mark>{}</mark>")
        left, right = (form.format(piece) if piece else Markup() for piece in pieces)
        sides = sides[0] + left, sides[1] + right
    return sides


def _patch(text: str) -> Iterator[tuple[str, str]]:
    is_body = False
    lines = text.replace("\r\n", "\n").split("\n")
    for line, following in zip(lines, [*islice(lines, 1, None), ""], strict=True):
        if line.startswith("--- ") and following.startswith("+++ "):
            is_body = False
        if is_body and line[:1] in ("+", "-", " "):
            yield line[0], line[1:]
        else:
            yield "@", line
            is_body = is_body or line.startswith("@@")


def _grouped(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A browser takes a minute over an element for each line of a large value."""
    if len(lines) <= _MOST_ELEMENTS:
        return lines
    groups = groupby(lines, key=lambda line: line[0])
    return [(sign, Markup("\n").join(_shown(text) for _, text in own)) for sign, own in groups]


def _with_quote(text: str, quote: str) -> Markup:
    before, found, after = str(_shown(text)).partition(_shown(quote) or "\0")
    return Markup("{}<mark>{}</mark>{}").format(before, found, after) if found else escape(before)


def _gains(parts: dict[str, float]) -> float:
    return sum(part for part in parts.values() if part > 0)


def _bar(parts: dict[str, float], widest: float) -> Iterator[tuple[str, str, str]]:
    """Each part's start and width, in percent. A loss covers the end of the gains."""
    end, scale = 0.0, 100 / (widest or 1)
    for name, part in sorted(parts.items(), key=lambda pair: pair[1] < 0):
        yield name, f"{min(end, end + part) * scale:.1f}", f"{abs(part) * scale:.1f}"
        end += part


def _gist(payload: Any) -> str:
    if isinstance(payload, dict) and {"speaker", "text"} <= payload.keys():
        return brief(f"{payload['speaker']}: {payload['text']}", 90)
    fields = payload.items() if isinstance(payload, dict) else [("text", payload)]
    telling = {name: field for name, field in fields if name not in _IDS}
    return brief(payload_text(telling).replace("arguments.", "").replace("\n", " · "), 90)


def _moment(time: datetime | str) -> str:
    return local_time(datetime.fromisoformat(time) if isinstance(time, str) else time)


def brief(text: str, width: int = 120) -> str:
    return abridged(str(text), width, "…")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("anymo.console"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["origins"] = ORIGINS
_TEMPLATES.filters |= {
    "markdown": _markdown,
    "changes": _changes,
    "patch": _patch,
    "with_quote": _with_quote,
    "grouped": _grouped,
    "gains": _gains,
    "bar": _bar,
    "gist": _gist,
    "moment": _moment,
    "brief": brief,
    "partition": partition_of,
    "payload": payload_text,
    "n": "{:,}".format,
    "counted": counted,
}
