"""Describes what Anymo adds to a client's files."""

from pathlib import Path
from typing import Any, NamedTuple

Place = tuple[str, ...]


class SettingsFile(NamedTuple):
    """One of a client's files, and what Anymo puts in it.

    Attributes:
        path: The file.
        values: Anymo's own values, by their place in the file.
        hooks: For each event, one entry to go beside any that others have.
        extras: Values that go with those, but that someone else may have set too.
        header: Values that the format requires. They are removed only with the whole file.
        off_switch: A setting of the client's, and the value by which it turns all hooks off.
        text: The whole text, for a file that is a program of Anymo's.
        shared_with: Another client that reads the same values from this file.
        hides: A file which that client reads only while this one does not exist.
    """

    path: Path
    values: dict[Place, Any] = {}
    hooks: dict[str, dict[str, Any]] = {}
    extras: dict[Place, Any] = {}
    header: dict[str, Any] = {}
    off_switch: tuple[Place, bool] | None = None
    text: str = ""
    shared_with: str = ""
    hides: Path | None = None
