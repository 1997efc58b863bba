"""Sets or removes one value in a TOML file, and proves that nothing else changed.

Edits of whole lines come first, since they leave every other byte alone. tomlkit handles inline
tables, but can move a dotted key into another table, so every result is parsed and compared.
"""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

Place = tuple[str, ...]


def with_value(text: str, place: Place, value: Any) -> str:
    """The text with this value at the place, or with none there if the value is None."""
    expected = tomllib.loads(text)
    table = expected
    for name in place[:-1]:
        if not isinstance(table := table.setdefault(name, {}), dict):
            raise ValueError(f"{name} is not a table")
    table[place[-1]] = value
    for attempt in _attempts(text.replace("\r\n", "\n"), place, value):
        try:
            if _pruned(tomllib.loads(attempt)) == _pruned(expected):
                return attempt.replace("\n", "\r\n" if "\r\n" in text else "\n")
        except tomllib.TOMLDecodeError:
            continue
    raise ValueError(f"{'.'.join(place)} is written in a form that cannot be changed safely")


def _attempts(text: str, place: Place, value: Any) -> Iterator[str]:
    import tomlkit

    def line(name: str, item: Any) -> str:
        if isinstance(item, dict):
            item, fields = tomlkit.inline_table(), item
            item.update(fields)
        return tomlkit.dumps({name: item})

    bare = _without_lines(text, place)
    if value is None:
        yield bare
    else:
        table, fields = (
            (place, value) if isinstance(value, dict) else (place[:-1], {place[-1]: value})
        )
        header, lines = f"[{'.'.join(table)}]\n", "".join(line(*field) for field in fields.items())
        yield (bare and bare.removesuffix("\n") + "\n\n") + header + lines
        yield re.sub(rf"(?m)^{re.escape(header[:-1])}.*\n", lambda found: found[0] + lines, bare)
    parent: Any = (document := tomlkit.parse(text))
    for name in place[:-1]:
        parent = parent.setdefault(name, tomlkit.inline_table())
    if value is None:
        del parent[place[-1]]
    else:
        parent[place[-1]] = tomlkit.parse(line("value", value))["value"]
    yield document.as_string()


def _without_lines(text: str, place: Place) -> str:
    """Without the place's own tables or its line in the table above. Comments stay."""
    own, above = ".".join(place), ".".join(place[:-1])
    kept = ""
    for table in re.split(r"(?m)^(?=\[)", text):
        header, *lines = table.splitlines(keepends=True) or [""]
        name = header[1:].partition("]")[0] if header.startswith("[") else None
        others = [line for line in lines if not re.match(rf"\s*{place[-1]}\s*=", line)]
        if name is not None and f"{name}.".startswith(f"{own}."):
            others = [line for line in lines if line.lstrip()[:1] in ("#", "")]
        elif name != above or others == lines:
            kept += table
            continue
        elif "#" in header or any(line.lstrip()[:1] not in ("#", "") for line in others):
            kept += header + "".join(others)
            continue
        # The blank line before the table goes with it.
        kept = (kept[:-1] if kept.endswith("\n\n") else kept) + "".join(others)
    return kept if kept.strip() else ""


def _pruned(value: Any) -> Any:
    """Without empty tables, which say nothing."""
    if not isinstance(value, dict):
        return value
    items = ((name, _pruned(item)) for name, item in value.items())
    return {name: item for name, item in items if item not in ({}, None)}
