"""Imports two libraries without what they would import for features that Anymo never uses.

That takes about as long as starting Python, and a hook starts at every tool call. Only the `anymo`
program calls these functions: a program that imports Anymo gets the libraries as they are.
"""

import sys
from types import ModuleType


def import_pathlib() -> None:
    """Import it without urllib.parse, which only `Path.as_uri` needs, as Python 3.13 does."""
    if sys.version_info < (3, 13):
        stand_in = ModuleType("urllib.parse")
        vars(stand_in)["quote_from_bytes"] = _quote_from_bytes
        _import_with("pathlib", "urllib.parse", stand_in)


def import_msgspec() -> None:
    """Import it as if typing_extensions were not installed. It then uses `typing` itself."""
    _import_with("msgspec", "typing_extensions", None)


def _import_with(library: str, replaced: str, stand_in: ModuleType | None) -> None:
    if replaced in sys.modules:  # Then there is nothing to spare.
        return
    sys.modules[replaced] = stand_in  # type: ignore[assignment]
    try:
        __import__(library)
    finally:
        del sys.modules[replaced]


def _quote_from_bytes(data: bytes) -> str:
    from urllib.parse import quote_from_bytes

    return quote_from_bytes(data)
