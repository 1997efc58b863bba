"""Renders the templates. A value is escaped, unless a filter here has made it into HTML."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse, Response

from anymo.console.diffs import SignedLine, changed_lines, patch_lines
from anymo.console.editing import fields_of
from anymo.console.marking import Marker
from anymo.console.request import PageRequest
from anymo.log.runs.payload_text import payload_text
from anymo.log.times import local_time
from anymo.memory.items import partition_of
from anymo.memory.review import origin_in_words, triggers_in_words
from anymo.memory.triggers.cues import rule_file_of
from anymo.safety.text import abridged, counted, inert, shortened

LINE_WIDTH = 120
ELLIPSIS = "…"
_LONGEST_RENDERED = 100_000
_MOST_UNGROUPED_LINES = 400
_GIST_WIDTH = 90
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_IDS = ("call_id", "approval_id", "pending", "sha256")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MARKDOWN.disable("image")  # An image is shown as a link instead.
_MARKDOWN.disable("reference")  # A line such as `[1]: address` would not be shown at all.


def render(request: PageRequest, template: str, *, status: int = 200, **values: Any) -> Response:
    """Fill in a template, with the notice that the previous action left for this page."""
    notice = request.session.notices.pop(request.get("notice"), None)
    page = _TEMPLATES.get_template(f"{template}.html")
    html = page.render(request=request, notice=notice, **values)
    return HTMLResponse(html.encode("utf-8", "backslashreplace"), status)


def _shown(value: Any) -> Any:
    """Spell out control characters and invisible ones, so that no text can hide from review."""
    if isinstance(value, str) and not isinstance(value, Markup):
        text = inert(value.replace("\r\n", "\n"))
        return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return "" if value is None else value


def _markdown(text: str) -> Markup:
    text = _shown(text)
    if len(text) > _LONGEST_RENDERED:
        return Markup("<pre>{}</pre>").format(text)
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        token.attrs.pop(
            "style", None
        )  # A table's alignment, which the page's security policy blocks.
        if token.type.startswith("heading_"):  # Two levels down, below the page's own headings.
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _speech(text: str) -> Markup:
    """Render a message. Its headings all get one level, since speakers skip levels freely."""
    return Markup(re.sub(r"<(/?)h[4-6]>", r"<\1h3>", str(_markdown(text))))


def _marked(text: str, marker: Marker) -> Markup:
    return marker.marked(escape(_shown(text)))


def _grouped(lines: list[SignedLine]) -> list[SignedLine]:
    """Join neighbours with the same sign, since a browser is slow with an element for each line."""
    if len(lines) <= _MOST_UNGROUPED_LINES:
        return lines
    groups: list[SignedLine] = []
    for sign, group in groupby(lines, key=lambda line: line[0]):
        groups.append((sign, Markup("\n").join(_shown(text) for _, text in group)))
    return groups


def _with_quote(text: str, quote: str) -> Markup:
    """Mark the first place where the text has the quote."""
    text = str(_shown(text))
    if not quote or _shown(quote) not in text:
        return escape(text)
    before, found, after = text.partition(_shown(quote))
    return Markup("{}<mark>{}</mark>{}").format(before, found, after)


def _gains(parts: dict[str, float]) -> float:
    return sum(part for part in parts.values() if part > 0)


def _bar(parts: dict[str, float], widest: float) -> Iterator[tuple[str, str, str]]:
    """Lay out a score's parts as name, start and width in percent. Losses cover the gains' end."""
    scale = 100 / (widest or 1)
    end = 0.0
    losses_last = sorted(parts.items(), key=lambda pair: pair[1] < 0)
    for name, part in losses_last:
        start = min(end, end + part)
        yield name, f"{start * scale:.1f}", f"{abs(part) * scale:.1f}"
        end += part


def _gist(payload: Any) -> str:
    """Sum up a payload in one line, without its ids."""
    if not isinstance(payload, dict):
        payload = {"text": payload}
    if "speaker" in payload and "text" in payload:
        return _abridged(f"{payload['speaker']}: {payload['text']}", _GIST_WIDTH)
    text = payload_text({name: field for name, field in payload.items() if name not in _IDS})
    return _abridged(text.replace("arguments.", "").replace("\n", " · "), _GIST_WIDTH)


def moment(time: datetime | str, *, seconds: bool = False) -> str:
    """Give a time in this machine's zone, and name that zone."""
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    rest = f":{time:%S}" if seconds else ""
    return f"{local_time(time)}{rest} {time.astimezone():%Z}"


def _abridged(value: object, width: int = LINE_WIDTH) -> str:
    """Let a template call `abridged` on any value, since a payload's fields have any type."""
    return abridged(str(value), width, ELLIPSIS)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("anymo.console"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "markdown": _markdown,
    "changes": changed_lines,
    "patch": patch_lines,
    "with_quote": _with_quote,
    "grouped": _grouped,
    "gains": _gains,
    "bar": _bar,
    "gist": _gist,
    "moment": moment,
    "marked": _marked,
    "speech": _speech,
    "shortened": shortened,
    "abridged": _abridged,
    "origin": origin_in_words,
    "triggers": triggers_in_words,
    "partition": partition_of,
    "fields": fields_of,
    "rule_file": rule_file_of,
    "payload": payload_text,
    "n": "{:,}".format,
    "counted": counted,
}
