"""Tells from its path whether a file holds rules, whose they are, and for which folder."""

import enum
from pathlib import Path

import msgspec

CLIENT_FOLDERS = (".claude", ".cursor", ".github", ".gemini", ".codex")
MARKDOWN_ENDINGS = (".md", ".markdown", ".mdc")


class Format(enum.Enum):
    """A kind of rule file."""

    CLAUDE = enum.auto()
    CLAUDE_LOCAL = enum.auto()
    CLAUDE_RULE = enum.auto()
    AGENTS = enum.auto()
    GEMINI = enum.auto()
    CURSORRULES = enum.auto()
    CURSOR_RULE = enum.auto()
    COPILOT = enum.auto()
    COPILOT_RULE = enum.auto()
    MEMORY = enum.auto()

    @property
    def has_one_topic(self) -> bool:
        """Whether its title says what the rules are about, where others name the project."""
        return self in (Format.CLAUDE_RULE, Format.CURSOR_RULE, Format.COPILOT_RULE)

    @property
    def has_imports(self) -> bool:
        """Whether `@path` in it stands for another file's text."""
        claudes = (Format.CLAUDE, Format.CLAUDE_LOCAL, Format.CLAUDE_RULE)
        return self in (*claudes, Format.AGENTS, Format.GEMINI)

    @property
    def applies_unasked(self) -> bool:
        """Whether its client uses it even if no frontmatter says when."""
        return self not in (Format.CURSOR_RULE, Format.COPILOT_RULE)


# In another letter case, such a name may be a page about that subject, as docs/agents.md is.
_BY_CAPITAL_NAME = {
    "claude.md": Format.CLAUDE,
    "claude.local.md": Format.CLAUDE_LOCAL,
    "agents.md": Format.AGENTS,
    "agents.override.md": Format.AGENTS,
    "gemini.md": Format.GEMINI,
    "memory.md": Format.MEMORY,
}
_BY_NAME = {".cursorrules": Format.CURSORRULES, "copilot-instructions.md": Format.COPILOT}
RULE_FOLDERS = {
    (".claude", "rules"): Format.CLAUDE_RULE,
    (".cursor", "rules"): Format.CURSOR_RULE,
    (".github", "instructions"): Format.COPILOT_RULE,
}


class RuleFile(msgspec.Struct, frozen=True):
    """A file of rules, and the folder in which they apply. Both paths are absolute."""

    path: Path
    format: Format
    folder: Path


def rule_file_at(path: Path, *, is_likely: bool = False) -> RuleFile | None:
    """Return the rule file that a path names, if it names one. The disk is not read.

    A file `is_likely` to hold rules if it was asked for by name or is in a project's root. Then
    its name counts in any letter case, and its ending counts outside its client's folder.
    """
    name = path.name.lower()
    if name.endswith(MARKDOWN_ENDINGS):
        for parent in path.parents:
            format = RULE_FOLDERS.get((parent.parent.name.lower(), parent.name.lower()))
            if format:
                return RuleFile(path, format, parent.parent.parent)
    format = _BY_NAME.get(name)
    if format is None and (is_likely or path.name.partition(".")[0].isupper()):
        format = _BY_CAPITAL_NAME.get(name)
    if format is None and is_likely:
        format = _by_ending(name)
    if format is None:
        return None
    is_in_a_clients_folder = path.parent.name.lower() in CLIENT_FOLDERS
    return RuleFile(path, format, path.parent.parent if is_in_a_clients_folder else path.parent)


def _by_ending(name: str) -> Format | None:
    if name.endswith(".mdc"):
        return Format.CURSOR_RULE
    return Format.COPILOT_RULE if name.endswith(".instructions.md") else None
