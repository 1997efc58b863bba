"""Settings: what a project shares in anymo.project.toml, and its owner's .anymo/config.toml."""

import re
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from anymo.errors import SettingsError

PROJECT_FILE = "anymo.project.toml"
CONFIG_FILE = "config.toml"
MEMORY_TYPES = (
    *("agent-identity", "agent-persona", "agent-learned"),
    *("user", "user-convos", "user-private", "feedback", "project", "reference"),
)
MAX_SETTINGS_BYTES = 1 << 20
DEFAULT_WINDOW = 32_000
DEFAULT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


_Loaded = TypeVar("_Loaded", bound=Section)


class IndexSettings(Section, frozen=True):
    exclude: tuple[str, ...] = ()
    encodings: tuple[str, ...] = ()
    on_secret: Literal["redact", "skip"] = "redact"

    def __post_init__(self) -> None:
        for pattern in self.exclude:
            if pattern.startswith("!") or not pattern.strip():
                raise ValueError(f"`exclude` takes patterns to leave out, not {pattern!r}")


class SearchSettings(Section, frozen=True):
    synonyms: dict[str, tuple[str, ...]] = {}
    prefer: tuple[str, ...] = ()
    demote: tuple[str, ...] = ()
    engine: Literal["auto", "scan"] = "auto"
    semantic: bool = False


class LogSettings(Section, frozen=True):
    workspace: str = "default"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", self.workspace):
            raise ValueError("`workspace` takes 1 to 64 letters, digits, '.', '_' and '-'")


class Settings(Section, frozen=True):
    log: LogSettings = LogSettings()
    index: IndexSettings = IndexSettings()
    search: SearchSettings = SearchSettings()


class MemorySettings(Section, frozen=True):
    auto_approve: tuple[str, ...] = ()
    trust_file_edits: bool = False

    def __post_init__(self) -> None:
        # Who the agent is goes whole into every prompt, so it is never low-risk.
        allowed = [type for type in MEMORY_TYPES if type not in ("agent-identity", "agent-persona")]
        if unknown := [type for type in self.auto_approve if type not in allowed]:
            raise ValueError(
                f"`auto_approve` takes any of {', '.join(allowed)}; not {unknown[0]!r}"
            )


class HookSettings(Section, frozen=True):
    record: bool = True
    recall: bool = True
    learn: bool = True


class SemanticSettings(Section, frozen=True):
    model: Annotated[str, msgspec.Meta(min_length=1)] = "Xenova/all-MiniLM-L6-v2"
    reranker: str = ""


class Provider(Section, frozen=True, omit_defaults=True):
    """A model's endpoint. It says where the key is, and never holds one."""

    kind: Literal["openai", "anthropic"]
    base_url: str
    model: Annotated[str, msgspec.Meta(min_length=1)]
    key_env: str | None = None
    keychain: str | None = None
    fallback: str | None = None
    context_window: Annotated[int, msgspec.Meta(ge=1000)] = DEFAULT_WINDOW


class LocalSettings(Section, frozen=True):
    providers: dict[str, Provider] = {}
    hooks: HookSettings = HookSettings()
    memory: MemorySettings = MemorySettings()
    semantic: SemanticSettings = SemanticSettings()


# For a setting that was put in the wrong file, or outside its table.
_PLACES = {
    **dict.fromkeys(Settings.__struct_fields__, f"That table belongs in {PROJECT_FILE}"),
    **dict.fromkeys(LocalSettings.__struct_fields__, f"That table belongs in .anymo/{CONFIG_FILE}"),
    "semantic": f"Put `semantic = true` under [search] in {PROJECT_FILE}, and the table "
    f"[semantic] in .anymo/{CONFIG_FILE}",
}


def load_settings(root: Path) -> Settings:
    return load_toml(root / PROJECT_FILE, PROJECT_FILE, Settings)


def load_local_settings(state: Path) -> LocalSettings:
    return load_toml(state / CONFIG_FILE, f"{state.name}/{CONFIG_FILE}", LocalSettings)


def load_toml(path: Path, name: str, kind: type[_Loaded]) -> _Loaded:
    if not path.is_file():
        return kind()
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise SettingsError(f"{name} is over the limit of 1 MiB.")
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except UnicodeDecodeError:
        raise SettingsError(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except (msgspec.DecodeError, OSError, RecursionError) as error:
        problem = str(error).replace("`$.", "`")
        for field, place in _PLACES.items():
            if problem.endswith((f"field `{field}`", f"got `bool` - at `{field}`")):
                problem += f". {place}."
        raise SettingsError(f"{name}: {problem}") from None
