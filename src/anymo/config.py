"""The settings that a project shares in anymo.project.toml."""

from pathlib import Path
from typing import Literal

import msgspec

from anymo.errors import SettingsError

PROJECT_FILE = "anymo.project.toml"
MAX_SETTINGS_BYTES = 1 << 20
DEFAULT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class IndexSettings(_Section, frozen=True):
    exclude: tuple[str, ...] = ()
    encodings: tuple[str, ...] = ()
    on_secret: Literal["redact", "skip"] = "redact"

    def __post_init__(self) -> None:
        for pattern in self.exclude:
            if pattern.startswith("!") or not pattern.strip():
                raise ValueError(f"`exclude` takes patterns to leave out, not {pattern!r}")


class SearchSettings(_Section, frozen=True):
    synonyms: dict[str, tuple[str, ...]] = {}
    prefer: tuple[str, ...] = ()
    demote: tuple[str, ...] = ()
    engine: Literal["auto", "scan"] = "auto"


class Settings(_Section, frozen=True):
    index: IndexSettings = IndexSettings()
    search: SearchSettings = SearchSettings()


def load_settings(root: Path) -> Settings:
    path = root / PROJECT_FILE
    if not path.is_file():
        return Settings()
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise SettingsError(f"{PROJECT_FILE} is over the limit of 1 MiB.")
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Settings)
    except UnicodeDecodeError:
        raise SettingsError(f"{PROJECT_FILE} is not UTF-8. Save it as UTF-8.") from None
    except (msgspec.DecodeError, OSError, RecursionError) as error:
        raise SettingsError(f"{PROJECT_FILE}: {str(error).replace('`$.', '`')}") from None
