"""Named tables in a settings file, such as [servers.NAME]."""

from typing import Any, TypeVar

import msgspec

from anymo.errors import SettingsError

_Entry = TypeVar("_Entry")


def checked_entries(
    file: str, table: str, given: dict[str, Any], kind: type[dict[str, _Entry]]
) -> dict[str, _Entry]:
    """Convert each [table.NAME] of a file, or raise a SettingsError that names the bad one."""
    entries: dict[str, _Entry] = {}
    # One at a time, since msgspec's errors leave out a mapping's key.
    for name, fields in given.items():
        try:
            entries |= msgspec.convert({name: fields}, kind)
        except msgspec.ValidationError as error:
            problem = str(error).replace("`$[...].", "`").removesuffix(" - at `$[...]`")
            problem = problem.replace("`key` in `$`", "its name")
            raise SettingsError(f"{file}, in [{table}.{name}]: {problem}") from None
    return entries
