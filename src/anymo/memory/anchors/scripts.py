"""The scripts that a project's files define: npm's, make's, and those of other task runners."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from anymo.memory.anchors.records import MAKE_TARGET, PACKAGE_SCRIPT, TASK

_FILES = {
    PACKAGE_SCRIPT: r"(?:package|composer|deno)\.json",
    MAKE_TARGET: r"(?:GNUm|M|m)akefile(?:\.\w+)?|[^/]+\.mk",
    TASK: r"\.?[Jj]ustfile|[^/]+\.(?:just|rake)|Rakefile|[Tt]askfile[\w.]*\.ya?ml"
    r"|(?:\.?mise[\w.]*|mise/config|tasks|pixi|pyproject)\.toml"
    r"|(?:\.?mise[-/]|x)tasks/.+",
}
_PATTERNS = {kind: re.compile(rf"(?:^|/)(?:{names})$") for kind, names in _FILES.items()}
_ANY = re.compile(rf"(?:^|/)(?:{'|'.join(_FILES.values())})$")
_FOLDER_OF_TASKS = re.compile(r"(?:^|/)(?:\.?mise[-/]|x)tasks/(.+?)(?:\.\w+)?$")
_RULE = re.compile(r"(?m)^(?!\.PHONY)([\w./ -]++)::?(?![:=])")
_RECIPE = re.compile(r"(?m)^(?:alias +([\w-]+) *:=|@?([\w-]++)[^:\n]*+:(?!=))")
_YAML_KEY = re.compile(r"""(?m)^(?: {2}| {4})["']?(\w[\w:.-]*)["']?:(?: |\r?$)""")
_RAKE_TASK = re.compile(r"""(?m)^[ \t]*task[ (]+[:"']?(\w+)""")
_TABLES = ("tasks", "tool.poe.tasks", "tool.pdm.scripts", "tool.pixi.tasks")


def kind_of_scripts_in(path: str) -> str | None:
    """Return the kind of anchor that a file of this name defines, if any."""
    if not _ANY.search(path):
        return None
    return next(kind for kind, pattern in _PATTERNS.items() if pattern.search(path))


def defines(name: str, scripts: set[str], path: str) -> bool:
    """Tell whether a script is among a file's. Rake and Task put a namespace before the name."""
    has_namespaces = path.endswith(("Rakefile", ".rake", ".yml", ".yaml"))
    return name in scripts or (has_namespaces and name.rpartition(":")[2] in scripts)


def scripts_in(path: str, data: bytes) -> set[str]:
    """Return the names of a file's scripts."""
    text = data.decode("utf-8-sig", "replace")
    in_a_folder = _FOLDER_OF_TASKS.search(path)
    if in_a_folder:
        return {in_a_folder[1].replace("/", ":")}
    if path.endswith((".json", ".toml")):
        try:
            return set(_in_json(text) if path.endswith(".json") else _in_toml(path, text))
        except (ValueError, RecursionError):  # Half edited, or in a merge. Any key may be one.
            return set(re.findall(r"[\w:./-]*\w", text))
    if kind_of_scripts_in(path) == MAKE_TARGET:
        return {target for targets in _RULE.findall(text) for target in targets.split()}
    if path.endswith((".yml", ".yaml")):
        return set(_YAML_KEY.findall(text))
    if path.endswith(("Rakefile", ".rake")):
        return set(_RAKE_TASK.findall(text))
    return {alias or recipe for alias, recipe in _RECIPE.findall(text)}


def _in_json(text: str) -> list[str]:
    manifest = json.loads(text)
    return [*_table(manifest, "scripts"), *_table(manifest, "tasks")]


def _in_toml(path: str, text: str) -> Iterator[str]:
    settings = tomllib.loads(text)
    tables = [settings] if path.endswith("tasks.toml") else [_table(settings, n) for n in _TABLES]
    for table in tables:
        for name, task in table.items():
            aliases = task.get("alias", []) if isinstance(task, dict) else []
            yield name
            yield from map(str, aliases if isinstance(aliases, list) else [aliases])


def _table(settings: Any, dotted_name: str) -> dict[str, Any]:
    for name in dotted_name.split("."):
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}
