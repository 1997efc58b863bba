"""Secrets that stand apart from their name: in another field, on a later line, or as a default."""

import re
from collections.abc import Iterator

from anymo.safety.secret_names import Name
from anymo.safety.secret_values import (
    Span,
    Sureness,
    is_jumble,
    is_no_value,
    is_secret_setting,
    line_prefix_end,
    looks_secret,
    regex,
)

_REACH = 400  # How far from its name a value may stand, in bytes.
_LEADS_ON = (b":", b"=", b">", b"|", b"-")  # A line that ends so may have its value on the next.
# In each pattern that holds a value, it is the last group that matched.
_STRING = rb"(?:\"([^\"\n]{1,4096}+)\"|'([^'\n]{1,4096}+)')"
_VALUE = rb"(?:\\\"([^\"\\\n]{1,4096}+)\\\"|%b|([^\s\"'<{\[|>][^\s\"<]{0,4096}+))" % _STRING
_NAME_LABEL = rb"(?:name|key)(?<!</key)(?<!</name)\\?[\"']?[ ]{0,20}+[:=>]"
_VALUE_FIELD = rb"(?:value|default|<string(?=>))\\?[\"']?[ ]{0,20}+[:=> ][ ]{0,8}+" + _VALUE
_NEXT_RECORD = rb"[})]|/>|<input|</property|\n[^\n\"']{0,80}? - |\n[+-]?- |\n\r?\n"
# What stands between a name and its default, as in `|| "x"`, `getenv("A", "x")` or `default="x"`.
_FALLBACK = (
    rb"[\"')\]]{0,3}+(?: ?[:=] ?[\w.]{1,60}+(?:[(\[][\"']\w{1,60}+[\"'][)\]])?)?"
    rb"(?: ?(?:\|\||\?\?|\?:)| or|(?<=\)) \{|\.(?:unwrap_or|orelse|unwrap_or_else)\((?:\|_?\|)?)"
    rb"| ?[:=] ?[\w.]{0,40}(?:env|environ\.get|env\.\w{1,9}|config)\([\"']\w{1,60}+[\"'],"
    rb"|[^\n]{0,80}?\bdefault(?:value|_value)? ?[=:(]"
)
_READS_A_SETTING = (
    rb"(?:env\w{0,20}|environ\.\w+|env\.\w+|default|property|config)\(\s*[\"'][\w.]*$"
)
# What stands between a name and a value on the next line, or a value that a sentence presents.
_PRESENTED = (
    rb"[^\n=(){}\[\];,.\"]{0,60}?"
    rb"(?:[:=](?: [>|]-?)?[ ]{0,4}+(?:\r?\n){1,2}|:[ ]| is |(?<=word)\r?\n)"
    rb"(?:[ ]{0,8}+[^\s\"']{0,80}?[0-9](?:\t|\xe2\x86\x92|[:-] )|[+-] )?[ \t]{0,60}+[\"'`]?"
    rb"([^\s\"'`]{8,4096}+)(?=[\"'`]|[ ]?\r?\n|\Z)"
)


def distant_secret(data: bytes, lowered: bytes, name: Name) -> Span | None:
    """Return the byte range of a secret that belongs to the name without following it."""
    if lowered.startswith((b"(", b",", b";", b"["), name.end):
        return None
    return (
        _in_another_field(data, lowered, name)
        or _as_default(data, lowered, name)
        or _presented(data, lowered, name)
    )


def _value_span(match: re.Match[bytes]) -> Span:
    return match.span(match.lastindex or 0)


def _if_secret(data: bytes, name: Name, span: Span) -> Span | None:
    return span if is_secret_setting(name.text, data[span[0] : span[1]]) else None


def _in_another_field(data: bytes, lowered: bytes, name: Name) -> Span | None:
    """Find the `value` of a record whose `name` is telling, or which the name opens."""
    if lowered[name.end : name.end + 1] not in b"\"'<:\\ \r\n":
        return None
    earliest = max(0, name.start - _REACH)
    nearby = lowered[max(0, name.start - 100) : name.end + _REACH]
    if not (b"value" in nearby or b"default" in nearby or b"<string>" in nearby):
        return None
    is_named = rb"(?:%b|--name|--secret-id)[ ]{0,8}+\\?[\"']?[\w./:-]{0,80}$" % _NAME_LABEL
    label = regex(is_named).search(lowered, max(0, name.start - 100), name.start)
    opens_record = regex(rb"\"?(?::? ?\{[\s\"]|:\r?\n(?=[ ]{1,60}+(?:value|default|type):))")
    if not label and not opens_record.match(lowered, name.end):
        return None

    boundary = regex(_NEXT_RECORD).search(lowered, name.end, name.end + _REACH)
    limit = boundary.start() if boundary else name.end + _REACH
    field = regex(_VALUE_FIELD).search(lowered, name.end, limit + 4096)
    if field and field.start() < limit:
        is_of_another = regex(_NAME_LABEL).search(lowered, name.end, field.start())
        return None if is_of_another else _if_secret(data, name, _value_span(field))
    if not label:
        return None
    value_comes_first = rb"(?:- |\{\s{0,60}+\")%b,?\s{1,60}+\"?$" % _VALUE_FIELD
    field = regex(value_comes_first).search(lowered, earliest, label.start())
    return _if_secret(data, name, _value_span(field)) if field else None


def _as_default(data: bytes, lowered: bytes, name: Name) -> Span | None:
    """Find the value that code falls back on when a setting is missing."""
    following = lowered[name.end : name.end + 120].partition(b"\n")[0]
    lead_start = max(0, name.start - 60)
    if following.startswith(b":") and b"${" in lowered[lead_start : name.start]:
        is_inside = regex(rb"\$\{[\w.]*$").search(lowered, lead_start, name.start)
        default = regex(rb":[-=]?+(?![?+$])([^}\n]{1,256}+)\}").match(lowered, name.end)
        if is_inside and default:
            return _if_secret(data, name, default.span(1))
    if b'"' not in following and b"'" not in following:
        return None
    default = regex(rb"(?:%b) ?%b(?! in )" % (_FALLBACK, _STRING)).match(lowered, name.end)
    if not default and following[1:2] == b",":
        reads_setting = regex(_READS_A_SETTING).search(lowered, lead_start, name.start)
        if reads_setting:
            default = regex(rb"[\"'],\s{0,60}+" + _STRING).match(lowered, name.end)
    return _if_secret(data, name, _value_span(default)) if default else None


def _presented(data: bytes, lowered: bytes, name: Name) -> Span | None:
    """Find a random value after a few more words, or alone on the next line."""
    following = lowered[name.end : name.end + 64].partition(b"\n")[0].rstrip()
    may_present = b": " in following or b" is " in following or following.endswith(_LEADS_ON)
    if following and not may_present:
        return None
    match = regex(_PRESENTED).match(lowered, name.end)
    if not match:
        return None
    value = data[match.start(1) : match.end(1)]
    if regex(rb"^[\w.-]++[:=](?:$|[^=])|\(.*\)|^[a-z_]++[.(\[]").search(value):
        return None  # Another setting, or code.
    is_hash = len(value) >= 40 and b"commit" in match[0]
    is_path = value.startswith(b"/")
    if is_hash or is_path or not is_jumble(value):
        return None
    sureness = min(name.sureness, Sureness.LIKELY)
    return match.span(1) if looks_secret(name.text, value, sureness) else None


def kubernetes_secrets(data: bytes) -> Iterator[Span]:
    """Yield every value in the `data` of a Kubernetes Secret, whatever its name."""
    start = 0
    for document in data.split(b"---\n"):
        if regex(rb"kind\"?: \"?Secret\b").search(document):
            yield from _data_values(document, start)
        start += len(document) + len(b"---\n")


def _data_values(document: bytes, start: int) -> Iterator[Span]:
    data_depth = None
    for line in document.split(b"\n"):
        text_start = line_prefix_end(line)
        text = line[text_start:].lstrip()
        depth = len(line) - text_start - len(text)
        if regex(rb"\"?(?:data|stringData)\"?:(?: \{)?\r?$").match(text):
            is_in_a_diff = line.startswith((b"+", b"-"))
            data_depth = depth + 1 if is_in_a_diff else depth
        elif data_depth is not None and depth <= data_depth:
            data_depth = None
        elif data_depth is not None:
            entry = regex(rb"\"?[\w.-]++\"?: " + _VALUE).match(line, len(line) - len(text))
            if entry and not is_no_value(entry[entry.lastindex or 0]):
                value_start, value_end = _value_span(entry)
                yield start + value_start, start + value_end
        start += len(line) + 1
