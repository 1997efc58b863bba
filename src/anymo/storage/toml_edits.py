"""Sets or removes one value in a TOML file, and proves that nothing else changed.

Edits of whole lines come first, since they leave every other byte alone. tomlkit handles inline
tables, but can move a dotted key into another table, so every result is parsed and compared.
"""

import difflib
import re
import tomllib
from collections.abc import Iterator
from typing import Any

Place = tuple[str, ...]


def with_value(text: str, place: Place, value: Any) -> str:
    """Return the text with this value at the place, or with none there if the value is None."""
    expected = tomllib.loads(text)
    table = expected
    for name in place[:-1]:
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise ValueError(f"{name} is not a table")
    table[place[-1]] = value
    plain = "".join(f"{line}\n" for line, _ in _lines_and_ends(text))
    for attempt in _attempts(plain, place, value):
        try:
            if _pruned(tomllib.loads(attempt)) == _pruned(expected):
                return _with_line_ends_of(text, attempt)
        except tomllib.TOMLDecodeError:
            continue
    raise ValueError(f"{'.'.join(place)} is written in a form that cannot be changed safely")


def _lines_and_ends(text: str) -> list[tuple[str, str]]:
    pairs = re.findall(r"([^\n]*?)(\r?\n|\Z)", text)
    return [(line, end) for line, end in pairs if line or end]


def _with_line_ends_of(original: str, edited: str) -> str:
    """Each line that stayed ends as it did, and the text ends in a line break only if it did."""
    old = _lines_and_ends(original)
    lines = [line for line, _ in _lines_and_ends(edited)]
    usual = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    ends = [usual] * len(lines)
    matcher = difflib.SequenceMatcher(None, [line for line, _ in old], lines, autojunk=False)
    for was_at, is_at, size in matcher.get_matching_blocks():
        ends[is_at : is_at + size] = [end or usual for _, end in old[was_at : was_at + size]]
    if ends and original and not original.endswith("\n"):
        ends[-1] = ""
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def _attempts(text: str, place: Place, value: Any) -> Iterator[str]:
    """Yield edits that may be right, starting with those that disturb the file least."""
    without_old = _without_lines(text, place)
    if value is None:
        yield without_old
    else:
        yield from _with_lines(without_old, place, value)
    yield _edited_by_tomlkit(text, place, value)


def _with_lines(text: str, place: Place, value: Any) -> Iterator[str]:
    """Yield the text with the value in a new table at its end, then under an existing header."""
    if isinstance(value, dict):
        table = place
        fields = value
    else:
        table = place[:-1]
        fields = {place[-1]: value}
    header = f"[{'.'.join(table)}]"
    lines = "".join(_line(name, item) for name, item in fields.items())
    above = text.removesuffix("\n") + "\n\n" if text else ""
    yield f"{above}{header}\n{lines}"
    yield re.sub(rf"(?m)^{re.escape(header)}.*\n", lambda found: found[0] + lines, text)


def _edited_by_tomlkit(text: str, place: Place, value: Any) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    parent: Any = document
    for name in place[:-1]:
        parent = parent.setdefault(name, tomlkit.inline_table())
    if value is None:
        del parent[place[-1]]
    else:
        parent[place[-1]] = tomlkit.parse(_line("value", value))["value"]
    return document.as_string()


def _line(name: str, value: Any) -> str:
    import tomlkit

    if not isinstance(value, dict):
        return tomlkit.dumps({name: value})
    table = tomlkit.inline_table()
    table.update(value)
    return tomlkit.dumps({name: table})


def _without_lines(text: str, place: Place) -> str:
    """Remove the place's own tables, or its line in the table above. Comments stay."""
    own_name = ".".join(place)
    parent_name = ".".join(place[:-1])
    kept = ""
    for table in re.split(r"(?m)^(?=\[)", text):
        header, *lines = table.splitlines(keepends=True) or [""]
        name = header[1:].partition("]")[0] if header.startswith("[") else None
        others = [line for line in lines if not re.match(rf"\s*{place[-1]}\s*=", line)]
        if name is not None and f"{name}.".startswith(f"{own_name}."):
            comments = [line for line in lines if _is_comment_or_blank(line)]
            kept = _without_last_blank_line(kept) + "".join(comments)
        elif name != parent_name or others == lines:
            kept += table
        elif "#" in header or not all(map(_is_comment_or_blank, others)):
            kept += header + "".join(others)
        else:  # The line was its table's last, so the header goes too.
            kept = _without_last_blank_line(kept) + "".join(others)
    return kept if kept.strip() else ""


def _is_comment_or_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("#", "")


def _without_last_blank_line(text: str) -> str:
    return text[:-1] if text.endswith("\n\n") else text


def _pruned(value: Any) -> Any:
    """Drop empty tables and None, which mean the same as a missing key."""
    if not isinstance(value, dict):
        return value
    items = ((name, _pruned(item)) for name, item in value.items())
    return {name: item for name, item in items if item not in ({}, None)}
