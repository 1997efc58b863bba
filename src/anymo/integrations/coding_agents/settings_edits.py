"""Adds Anymo to the text of a client's file, or takes it out. Every other byte stays.

A text that cannot be used raises ValueError. An empty text stands for no file.
"""

import re
import tomllib
from typing import Any

from anymo.integrations.coding_agents.launching import OUR_HOOK
from anymo.integrations.coding_agents.settings import Place, SettingsFile
from anymo.storage import jsonc_edits, toml_edits


def with_ours(text: str, file: SettingsFile) -> str:
    """Return the text with everything that Anymo adds, in its present form."""
    if file.text:
        if text.strip() and not holds_ours(text, file):
            raise ValueError("it is not Anymo's plugin")
        return file.text
    is_toml = file.path.suffix == ".toml"
    if not (is_toml or text.strip()):
        text = "{}\n"
    for place, ours in (file.values | file.extras).items():
        present = value_at(parsed(text, file), place)
        wanted = _wanted(present, ours, place[-1])
        if wanted != present:
            text = _with_value(text, file, place, wanted)
    for event, entry in reversed(file.hooks.items()):
        commands = [command for _, command in _our_hooks(text, event)]
        if commands != [_command_of(entry)]:
            text = _without_hooks(text, event)
            text = jsonc_edits.insert(text, ("hooks", event, 0), entry)
    for name, value in file.header.items():
        if name not in parsed(text, file):
            text = jsonc_edits.insert(text, (name,), value)
    return text


def without_ours(text: str, file: SettingsFile) -> str:
    """Return the text with nothing of Anymo's."""
    if not holds_ours(text, file):
        return text
    if file.text:
        return ""
    for place in file.values | file.extras:
        if value_at(parsed(text, file), place) is not None:
            text = _with_value(text, file, place, None)
    for event in reversed(_events_in(text, file)):
        text = _without_hooks(text, event)
    if file.header and parsed(text, file) == file.header:
        for name in file.header:
            text = jsonc_edits.remove(text, (name,))
    return "" if text.strip() == "{}" else text


def holds_ours(text: str, file: SettingsFile) -> bool:
    """Tell whether the text has what `connect` writes: the server, a hook, or the plugin."""
    if file.text:
        return re.search(OUR_HOOK, text) is not None
    settings = parsed(text, file)
    # A server that someone has entered by hand seldom sets this.
    if any("ANYMO_ACTOR" in str(value_at(settings, place)) for place in file.values):
        return True
    return any(_our_hooks(text, event) for event in _events_in(text, file))


def hook_commands(text: str, file: SettingsFile) -> dict[str, list[str]]:
    """Return the commands of Anymo's hooks, for each event that has any."""
    found = {event: _our_hooks(text, event) for event in _events_in(text, file)}
    return {event: [command for _, command in hooks] for event, hooks in found.items() if hooks}


def has_a_server_entered_by_hand(text: str, file: SettingsFile) -> bool:
    """Tell whether someone else's server stands where Anymo's goes."""
    has_a_server = any(value_at(parsed(text, file), place) for place in file.values)
    return has_a_server and not holds_ours(text, file)


def parsed(text: str, file: SettingsFile) -> dict[str, Any]:
    """Return the settings in a text."""
    if file.path.suffix == ".toml":
        return tomllib.loads(text)
    settings = jsonc_edits.load(text) if text.strip() else {}
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def value_at(settings: Any, place: Place) -> Any:
    """Return the value at a place in some settings, or None."""
    for name in place:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings


def list_at(settings: Any, place: Place) -> list[Any]:
    """Return the list at a place in some settings, or an empty one."""
    value = value_at(settings, place)
    return value if isinstance(value, list) else []


def _wanted(present: Any, ours: Any, name: str) -> Any:
    """Our value, with whatever the user has added to it."""
    if name == "env_vars" and isinstance(present, list):
        return [*present, *(variable for variable in ours if variable not in present)]
    if not (isinstance(present, dict) and isinstance(ours, dict)):
        return ours
    return present | {key: _wanted(present.get(key), value, key) for key, value in ours.items()}


def _with_value(text: str, file: SettingsFile, place: Place, value: Any) -> str:
    """None removes the value."""
    if file.path.suffix == ".toml":
        return toml_edits.with_value(text, place, value)
    around = value_at(jsonc_edits.load(text), place[:-1])
    if isinstance(around, dict) and place[-1] in around:
        text = jsonc_edits.remove(text, place)
    return text if value is None else jsonc_edits.insert(text, place, value)


def _events_in(text: str, file: SettingsFile) -> list[str]:
    """Another version may have connected other events than this one does."""
    hooks = parsed(text, file).get("hooks") if file.hooks else None
    return list(hooks) if isinstance(hooks, dict) else []


def _without_hooks(text: str, event: str) -> str:
    for place, _ in reversed(_our_hooks(text, event)):  # From the end, so that the places hold.
        text = jsonc_edits.remove(text, ("hooks", event, *place))
    return text


def _command_of(entry: dict[str, Any]) -> str:
    return str(entry.get("hooks", [entry])[0]["command"])


def _our_hooks(text: str, event: str) -> list[tuple[jsonc_edits.Path, str]]:
    """The place and command of each of our handlers. An entry is a handler, or a group of them."""
    found: list[tuple[jsonc_edits.Path, str]] = []
    for position, entry in enumerate(list_at(jsonc_edits.load(text), ("hooks", event))):
        handlers = list_at(entry, ("hooks",)) or [entry]
        for index, handler in enumerate(handlers):
            command = str(value_at(handler, ("command",)))
            if re.search(OUR_HOOK, command):
                place = (position,) if len(handlers) == 1 else (position, "hooks", index)
                found.append((place, command))
    return found
