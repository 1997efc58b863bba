"""Anymo's own tools. Each class is one tool's arguments, and its docstring the description."""

import sys
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from anymo.errors import InputError
from anymo.tools.specs import SERVER_SEPARATOR, Risk, ToolSpec, server_of

_Path = Annotated[str, Meta(description="Relative to the workspace.")]
_Namespace = Literal["user", "project", "workspace", "skill", "team_reserved"]
_WINDOWS_SHELL = (
    " The shell is Windows' cmd.exe: write one line, quote with \", and join commands with &&."
    " Start a program of the current folder as .\\name."
)
PERSONAL_HELP = "True if about the user, in all their projects."
REASON_HELP = "For the reviewer: what shows it."
REPLACES_HELP = "The key of a memory that this makes untrue."
REMOVE_HELP = "True to remove the key as no longer true. Give no value."
TRIGGER_HELP = {
    "always": "True only for a rule that every task needs.",
    "paths": "Globs of its files from the project's root, such as db/**.",
    "commands": "Leading words of its commands, such as git commit.",
    "when": "Short phrases for its occasions, such as changing a table.",
}


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every built-in tool's arguments. An unknown argument is refused."""


class ReadFile(Arguments, frozen=True):
    """Read a text file. Secrets in it are masked as [REDACTED]."""

    path: _Path
    start_line: Annotated[int, Meta(ge=1)] = 1


class WriteFile(Arguments, frozen=True):
    """Create a file, or replace all of its content."""

    path: _Path
    content: str


class EditFile(Arguments, frozen=True):
    """Change part of a file: replace text that occurs exactly once in it."""

    path: _Path
    old_text: Annotated[str, Meta(min_length=1)]
    new_text: str


class ListFiles(Arguments, frozen=True):
    """List the files and folders in a directory."""

    path: _Path = "."


class Search(Arguments, frozen=True):
    """Search the workspace's code, documents, memory and earlier runs to find something."""

    query: str
    paths: Annotated[list[str], Meta(description="Only these folders, files or globs.")] = []


class ReadMemory(Arguments, frozen=True):
    """Recall a memory that the owner has approved, by its key."""

    key: str
    namespace: _Namespace | None = None


class ProposeMemory(Arguments, frozen=True):
    """Propose one lasting fact that stands alone. It counts once the owner approves it."""

    key: Annotated[str, Meta(description="A short name. Reuse a key to update its fact.")]
    value: str = ""
    namespace: _Namespace = "project"
    type: Annotated[str, Meta(description="user, feedback, project or reference.")] = ""
    always: Annotated[bool | None, Meta(description=TRIGGER_HELP["always"])] = None
    paths: Annotated[list[str] | None, Meta(description=TRIGGER_HELP["paths"])] = None
    commands: Annotated[list[str] | None, Meta(description=TRIGGER_HELP["commands"])] = None
    when: Annotated[list[str] | None, Meta(description=TRIGGER_HELP["when"])] = None
    personal: Annotated[bool, Meta(description=PERSONAL_HELP)] = False
    reason: Annotated[str, Meta(description=REASON_HELP)] = ""
    replaces: Annotated[str, Meta(description=REPLACES_HELP)] = ""
    remove: Annotated[bool, Meta(description=REMOVE_HELP)] = False


class Shell(Arguments, frozen=True):
    """Run a shell command in the workspace, such as a build, the tests or git."""

    command: Annotated[str, Meta(min_length=1, max_length=100_000)]
    timeout: Annotated[float, Meta(gt=0, le=3600, description="Seconds.")] = 120


class UpdatePlan(Arguments, frozen=True):
    """Write down the steps that remain, for a task that has several."""

    steps: list[str]


class FindTools(Arguments, frozen=True):
    """Find more tools by what they do. Those found can be called from then on."""

    query: str


class ReadSkill(Arguments, frozen=True):
    """Read a saved skill's instructions and steps, or one of its files."""

    name: str
    file: str = ""


class BuiltIn(NamedTuple):
    """One of Anymo's own tools: what it takes, what it needs, and how risky a call is."""

    arguments: type[Arguments]
    permissions: tuple[str, ...]
    risk: Risk


BUILT_IN = {
    "read_file": BuiltIn(ReadFile, ("files.read",), "low"),
    "write_file": BuiltIn(WriteFile, ("files.write",), "medium"),
    "edit_file": BuiltIn(EditFile, ("files.read", "files.write"), "medium"),
    "list_files": BuiltIn(ListFiles, ("files.read",), "low"),
    "search": BuiltIn(Search, ("files.read", "memory.read"), "low"),
    "read_memory": BuiltIn(ReadMemory, ("memory.read",), "low"),
    "propose_memory": BuiltIn(ProposeMemory, ("memory.propose",), "low"),
    "shell": BuiltIn(Shell, ("shell",), "high"),
    "update_plan": BuiltIn(UpdatePlan, (), "low"),
    "find_tools": BuiltIn(FindTools, (), "low"),
    "read_skill": BuiltIn(ReadSkill, (), "low"),
}
# Their arguments are memory's text, which is stored once, and never in a run.
UNRECORDED = frozenset({"read_memory", "propose_memory"})


@cache
def built_in_specs() -> tuple[ToolSpec, ...]:
    """Describe each built-in tool for a model, with a JSON schema made from its arguments."""
    specs = []
    for name, tool in BUILT_IN.items():
        schema = msgspec.json.schema(tool.arguments)["$defs"][tool.arguments.__name__]
        del schema["title"]
        description = schema.pop("description")
        if name == "shell" and sys.platform == "win32":
            description += _WINDOWS_SHELL
        specs.append(ToolSpec(name, description, schema, tool.permissions, tool.risk))
    return tuple(specs)


def permissions_of(tool: str) -> tuple[str, ...]:
    """Return the permissions that a built-in tool, or one named SERVER__TOOL, needs."""
    if tool in BUILT_IN:
        return BUILT_IN[tool].permissions
    if SERVER_SEPARATOR not in tool:
        raise InputError(f"There is no tool {tool!r}. Use {', '.join(BUILT_IN)} or SERVER__TOOL.")
    return (f"mcp.{server_of(tool)}",)


def checked_arguments(tool: str, given: Any) -> Arguments:
    """Convert what a model gave to a built-in tool's arguments, or raise InputError."""
    try:
        # Not strict, since models write "10" for 10.
        return msgspec.convert(given, BUILT_IN[tool].arguments, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"Bad arguments for {tool}: {error}".replace("`$.", "`")) from None
