"""Settings: what a project shares in anymo.project.toml, and its owner's .anymo/config.toml."""

import re
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from anymo.errors import SettingsError
from anymo.storage.layout import CONFIG_FILE

PROJECT_FILE = "anymo.project.toml"
MEMORY_TYPES = (
    "agent-identity",
    "agent-persona",
    "agent-learned",
    "user",
    "user-convos",
    "user-private",
    "feedback",
    "project",
    "reference",
)
MAX_SETTINGS_BYTES = 1 << 20
DEFAULT_WINDOW = 32_000
DEFAULT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a settings file. It refuses unknown keys, which are usually typing errors."""


_Loaded = TypeVar("_Loaded", bound=Section)


class IndexSettings(Section, frozen=True):
    """The [index] table: which files are indexed, and how they are read."""

    exclude: tuple[str, ...] = ()
    encodings: tuple[str, ...] = ()
    on_secret: Literal["redact", "skip"] = "redact"
    commits: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 10_000

    def __post_init__(self) -> None:
        for pattern in self.exclude:
            if pattern.startswith("!") or not pattern.strip():
                raise ValueError(f"`exclude` takes patterns to leave out, not {pattern!r}")


class SearchSettings(Section, frozen=True):
    """The [search] table: how queries are expanded, matched and ranked."""

    synonyms: dict[str, tuple[str, ...]] = {}
    prefer: tuple[str, ...] = ()
    demote: tuple[str, ...] = ()
    engine: Literal["auto", "scan"] = "auto"
    semantic: bool = False


class LogSettings(Section, frozen=True):
    """The [log] table: the name of this workspace on a shared log server."""

    workspace: str = "default"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", self.workspace):
            raise ValueError("`workspace` takes 1 to 64 letters, digits, '.', '_' and '-'")


class Settings(Section, frozen=True):
    """Everything in anymo.project.toml, which a team may commit."""

    log: LogSettings = LogSettings()
    index: IndexSettings = IndexSettings()
    search: SearchSettings = SearchSettings()


class MemorySettings(Section, frozen=True):
    """The [memory] table: which changes to memory need no review."""

    auto_approve: tuple[str, ...] = ()
    trust_file_edits: bool = False

    def __post_init__(self) -> None:
        # Who the agent is goes whole into every prompt, so it is never low-risk.
        allowed = [type for type in MEMORY_TYPES if type not in ("agent-identity", "agent-persona")]
        unknown = [type for type in self.auto_approve if type not in allowed]
        if unknown:
            raise ValueError(
                f"`auto_approve` takes any of {', '.join(allowed)}; not {unknown[0]!r}"
            )


class HookSettings(Section, frozen=True):
    """The [hooks] table: what Anymo does when a coding agent calls its hooks."""

    record: bool = True
    recall: bool = True
    learn: bool = True


class McpSettings(Section, frozen=True):
    """The [mcp] table: how `mcp-serve` answers."""

    max_reply_tokens: Annotated[int, msgspec.Meta(ge=1000)] | None = None


class SemanticSettings(Section, frozen=True):
    """The [semantic] table: the models that search by meaning uses."""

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
    """Everything in .anymo/config.toml, which belongs to one person on one machine."""

    providers: dict[str, Provider] = {}
    hooks: HookSettings = HookSettings()
    mcp: McpSettings = McpSettings()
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
    """Read the project's shared settings from the workspace's folder."""
    return load_toml(root / PROJECT_FILE, PROJECT_FILE, Settings)


def load_local_settings(state: Path) -> LocalSettings:
    """Read the owner's settings from the workspace's .anymo/ folder."""
    return load_toml(state / CONFIG_FILE, f"{state.name}/{CONFIG_FILE}", LocalSettings)


def load_toml(path: Path, name: str, kind: type[_Loaded]) -> _Loaded:
    """Read a TOML file as `kind`, or give the defaults if it is missing.

    Any problem becomes a SettingsError that calls the file `name`.
    """
    if not path.is_file():
        return kind()
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise SettingsError(f"{name} is over the limit of 1 MiB.")
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except UnicodeDecodeError:
        raise SettingsError(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except (msgspec.DecodeError, OSError, RecursionError) as error:
        raise SettingsError(f"{name}: {_with_advice(str(error))}") from None


def _with_advice(message: str) -> str:
    """Add the likely cure to a message of the decoder."""
    problem = message.replace("`$.", "`")
    advice = [
        place
        for field, place in _PLACES.items()
        if problem.endswith((f"field `{field}`", f"got `bool` - at `{field}`"))
    ]
    if problem.startswith(("Object contains unknown field", "Invalid enum value")):
        advice.append("If it is not a mistake, a newer Anymo may have written it: upgrade Anymo")
    return ". ".join([problem, *advice]) + "." if advice else problem
