"""What the memory commands share."""

import os
import sys
from typing import Any

import click

from anymo.cli.options import Command
from anymo.cli.output import note, note_risks, one_line, print_json
from anymo.errors import InputError
from anymo.memory.items import (
    DEFAULT_NAMESPACE,
    MAX_VALUE_BYTES,
    NAMESPACES,
    TRIGGERS,
    Item,
    risks_of,
)
from anymo.memory.review import triggers_in_a_line
from anymo.memory.triggers.unmatched import notices_for
from anymo.safety.text import decode_text, with_unix_newlines
from anymo.workspace import Workspace

DEFAULT_TYPE = "project"

_namespaces = click.Choice(NAMESPACES, case_sensitive=False)
namespace_option = click.option(
    "--namespace",
    type=_namespaces,
    default=DEFAULT_NAMESPACE,
    metavar="NS",
    help=f"One of: {', '.join(NAMESPACES)}. Default: {DEFAULT_NAMESPACE}.",
)
any_namespace_option = click.option(
    "--namespace", type=_namespaces, metavar="NS", help="Only this namespace."
)


def trigger_options(function: Command) -> Command:
    """Add the options that say when an item is brought. One that is not given is None."""
    repeated = {
        "--when": ("when", "PHRASE", 'An occasion that needs it, e.g. "changing a table".'),
        "--command": ("commands", "WORDS", 'Bring it with this command, e.g. "git commit".'),
        "--path": ("paths", "GLOB", 'Bring it with these files, e.g. "db/**".'),
    }
    for flag, (name, metavar, help) in repeated.items():
        function = click.option(
            flag,
            name,
            multiple=True,
            metavar=metavar,
            callback=lambda context, option, given: given or None,
            help=f'{help} Can be repeated; "" clears.',
        )(function)
    help = "Pin it, so that every conversation starts with it."
    return click.option("--always/--no-always", default=None, help=help)(function)


def refuse_an_expanded_glob(value: str, paths: tuple[str, ...]) -> None:
    """A shell turns `--path db/*` into two names, of which the second would become the value."""
    siblings = [path for path in paths if os.path.dirname(path) == os.path.dirname(value)]
    if os.path.lexists(value) and any(map(os.path.lexists, siblings)):
        raise click.UsageError(
            f'The value {value!r} looks like part of a glob. Quote the glob, as in --path "db/*".'
        )


def value_from_stdin() -> str:
    """Read a value, however its file was encoded."""
    data = sys.stdin.buffer.read(4 * MAX_VALUE_BYTES + 1)
    text = decode_text(data)
    if text is None:
        raise InputError("The value on stdin is not text.")
    return with_unix_newlines(text).rstrip()


def name_of(key: str, namespace: str, store: str) -> str:
    """Name an item. "In project" is its namespace, which would mislead for a personal one."""
    if store != "personal":
        return f"{one_line(key)} in {namespace}"
    within = "" if namespace == DEFAULT_NAMESPACE else f" (namespace {namespace})"
    return f"{one_line(key)}{within} in your personal memory"


def report_item(item: Item, as_json: bool) -> None:
    """Say what a write did to an item."""
    name = name_of(item.key, item.namespace, item.store)
    if as_json:
        print_json(item.to_dict())
    elif item.duplicate:
        click.echo(f"Nothing added: {name} already says so ({item.status}).")
    elif item.status == "proposed":
        click.echo(f"Proposed {name} as {item.id}. It waits for `anymo review`.")
    elif item.status == "approved" and item.value is None:
        click.echo(f"Deleted {name}.")
    elif item.status == "approved" and item.store == "personal":
        click.echo(f"Saved {name}, for every project.")
    elif item.status == "approved":
        click.echo(f"Saved {name}: .anymo/memory/{item.path}")
    else:
        click.echo(f"{item.status.capitalize()} {name}.")
    note_consequences(item)


def note_consequences(item: Item) -> None:
    """Remark on what a write replaced, on its risks, and on who else will get it."""
    warn_if_base_changed(item)
    if item.status == "approved":
        note_risks(item.key, risks_of(item))
    if item.shared_as and not item.duplicate and item.status in ("approved", "proposed"):
        file = f".agents/memory/{one_line(item.shared_as)}"
        note(f"It is shared. Others get a change once {file} is committed and merged.")


def report_details(
    workspace: Workspace, item: Item, value: str, fields: dict[str, Any], as_json: bool
) -> None:
    """Say what became of the value and the triggers that were given for a save."""
    if item.status == "approved" and workspace.memory.is_held_back(item):
        note(f"{one_line(item.path)} has an edit that waits for review, and was left as it is.")
    if (item.value or "").count("[REDACTED]") > value.count("[REDACTED]"):
        note("A secret in it was masked as [REDACTED].")
    if not as_json and any(fields[name] is not None for name in TRIGGERS):
        click.echo(f"Triggers: {one_line(triggers_in_a_line(item)) or 'none'}")
    if fields["paths"] and item.store != "personal":
        for notice in notices_for(item.paths, workspace.root):
            note(notice)


def warn_if_base_changed(item: Item) -> None:
    """Remark on an approval that replaced a value newer than its proposal."""
    if item.base_changed and item.status == "approved":
        note(
            f"The value of {one_line(item.key)} had changed since this was proposed, and this "
            "replaced the newer one. `anymo memory undo` brings that back."
        )
