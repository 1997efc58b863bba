"""Settings: what a project shares in anymo.project.toml, and its owner's .anymo/config.toml."""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from anymo.errors import SettingsError

PROJECT_FILE = "anymo.project.toml"
CONFIG_FILE = "config.toml"
MEMORY_TYPES = (
    *("agent-identity", "agent-persona", "agent-learned"),
    *("user", "user-convos", "user-private", "feedback", "project", "reference"),
)
MAX_SETTINGS_BYTES = 1 << 20
DEFAULT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


_Loaded = TypeVar("_Loaded", bound=_Section)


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


class MemorySettings(_Section, frozen=True):
    auto_approve: tuple[str, ...] = ()
    trust_file_edits: bool = False

    def __post_init__(self) -> None:
        # Who the agent is goes whole into every prompt, so it is never low-risk.
        allowed = [type for type in MEMORY_TYPES if type not in ("agent-identity", "agent-persona")]
        if unknown := [type for type in self.auto_approve if type not in allowed]:
            raise ValueError(
                f"`auto_approve` takes any of {', '.join(allowed)}; not {unknown[0]!r}"
            )


class HookSettings(_Section, frozen=True):
    record: bool = True
    recall: bool = True
    learn: bool = True


class LocalSettings(_Section, frozen=True):
    hooks: HookSettings = HookSettings()
    memory: MemorySettings = MemorySettings()


def load_settings(root: Path) -> Settings:
    return _load(root / PROJECT_FILE, PROJECT_FILE, Settings)


def load_local_settings(state: Path) -> LocalSettings:
    return _load(state / CONFIG_FILE, f"{state.name}/{CONFIG_FILE}", LocalSettings)


def _load(path: Path, name: str, kind: type[_Loaded]) -> _Loaded:
    if not path.is_file():
        return kind()
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise SettingsError(f"{name} is over the limit of 1 MiB.")
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except UnicodeDecodeError:
        raise SettingsError(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except (msgspec.DecodeError, OSError, RecursionError) as error:
        raise SettingsError(f"{name}: {str(error).replace('`$.', '`')}") from None
