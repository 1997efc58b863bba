"""Imports libraries without what they would import for features that Anymo never uses.

That takes longer than starting Python, and a hook starts at every tool call. Only the `anymo`
program calls these functions: a program that imports Anymo gets the libraries as they are.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from types import ModuleType


def import_pathlib() -> None:
    """Import it without urllib.parse, which only `Path.as_uri` needs, as Python 3.13 does."""
    if sys.version_info < (3, 13):
        quoting = _Deferred("urllib.parse")
        vars(quoting)["quote_from_bytes"] = _quote_from_bytes
        _import_with("pathlib", {"urllib.parse": quoting})


def import_msgspec() -> None:
    """Import it without the optional typing_extensions, and what only its schemas need."""
    platform = _Deferred("platform")
    if sys.platform == "linux":  # msgspec imports uuid, which asks for just this.
        vars(platform)["system"] = lambda: os.uname().sysname
    for_schemas = {name: _Deferred(name) for name in ("textwrap", "msgspec.inspect")}
    _import_with("msgspec", {"typing_extensions": None, "platform": platform, **for_schemas})


def import_click() -> None:
    """Import it without inspect, which it needs only to tidy help that has several lines."""
    inspect = _Deferred("inspect")
    vars(inspect)["cleandoc"] = _cleandoc
    _import_with("click", {"inspect": inspect})


def defer_hashlib() -> None:
    """Hash with Python's own code, as `random` does, since OpenSSL is slow to load.

    Any other use of hashlib gets the real module.
    """
    hashlib = _Deferred("hashlib")
    with suppress(ImportError):  # Some builds of Python have only OpenSSL's.
        sha2 = import_module("_sha256" if sys.version_info < (3, 12) else "_sha2")
        vars(hashlib).update(sha256=sha2.sha256, blake2b=import_module("_blake2").blake2b)
        sys.modules.setdefault("hashlib", hashlib)


class _Deferred(ModuleType):
    """Stands for a module, and imports it if anything is asked of it later."""

    def __getattr__(self, name: str) -> object:
        if sys.modules.get(self.__name__) is self:
            if name.startswith("__"):  # The import statement looks for such names.
                raise AttributeError(name)
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import_with(library: str, stand_ins: Mapping[str, ModuleType | None]) -> None:
    """The stand-ins last for this one import. None makes a module look as if it were missing."""
    needed = {name: module for name, module in stand_ins.items() if name not in sys.modules}
    sys.modules.update(needed)  # type: ignore[arg-type]
    try:
        import_module(library)
    finally:
        for name, module in needed.items():
            if sys.modules.get(name) is module:
                sys.modules.pop(name, None)


def _cleandoc(text: str) -> str:
    if text.isprintable():  # One line without tabs.
        return text.lstrip()
    from inspect import cleandoc

    return cleandoc(text)


def _quote_from_bytes(data: bytes) -> str:
    from urllib.parse import quote_from_bytes

    return quote_from_bytes(data)
