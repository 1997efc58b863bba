"""The `memory` group, and its commands that save, read and erase one key or list them all."""

from datetime import datetime
from typing import Any

import click
import msgspec

from anymo.cli import value_types
from anymo.cli.commands import memory_check, memory_import, memory_review, memory_sharing
from anymo.cli.groups import Group
from anymo.cli.memory_options import (
    any_namespace_option,
    name_of,
    namespace_option,
    refuse_an_expanded_glob,
    report_details,
    report_item,
    trigger_options,
    value_from_stdin,
)
from anymo.cli.memory_table import summary_of, table_of
from anymo.cli.options import confirm, in_workspace, yes_option
from anymo.cli.output import (
    inert,
    local_time,
    note,
    one_line,
    print_json,
    report_forgotten,
)
from anymo.cli.text_editor import edited, showing_if_refused
from anymo.config import MEMORY_TYPES
from anymo.context.recall.given_times import last_given
from anymo.errors import NotFoundError
from anymo.memory.items import NAMESPACES, TRIGGERS, Item, checked_slot
from anymo.safety.actor import require_person
from anymo.workspace import Workspace

_types = click.Choice(MEMORY_TYPES, case_sensitive=False)
_as_of_option = click.option(
    "--as-of", type=value_types.TIME, metavar="TIME", help="As it was then, e.g. 2026-03-01."
)


_SECTIONS = {
    "Save and change": ("save", "edit", "undo", "forget"),
    "Read": ("list", "get", "history"),
    "Decide on proposals and stale memories": ("review", "approve", "reject", "check"),
    "Bring in and give out": ("import", "export", "share", "unshare"),
}


@click.group(cls=Group, sections=_SECTIONS)
def memory() -> None:
    """Memory that lasts. Agents propose, you decide, and only what you approve is ever served.

    \b
    Examples:
      anymo memory list
      anymo memory import CLAUDE.md
      anymo memory save db "We use Postgres"
    """


for _command in (
    *memory_review.COMMANDS,
    *memory_sharing.COMMANDS,
    memory_import.import_notes,
    memory_check.check,
):
    memory.add_command(_command)


@memory.command(short_help="Save a value under a key.")
@click.argument("key")
@click.argument("value", required=False)
@namespace_option
@click.option("--type", type=_types, metavar="T", help=f"One of: {', '.join(MEMORY_TYPES)}.")
@click.option("--title", help="Its name in MEMORY.md. Default: the key.")
@click.option("--description", help='Its line in MEMORY.md. Default, or with "": its first words.')
@trigger_options
@click.option("--propose", is_flag=True, help="Wait for review instead of applying at once.")
@click.option("--run", "run_id", metavar="RUN", help="The run that it comes from.")
@click.option("--allow-threat", is_flag=True, help="Save it despite the threat scan. Is logged.")
@in_workspace
def save(
    workspace: Workspace,
    key: str,
    value: str | None,
    title: str | None,
    propose: bool,
    allow_threat: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Save a value. With - as the value, it is read from stdin.

    What is not given stays as the key had it, so triggers can be changed without a value.

    \b
    Examples:
      anymo memory save db "We use Postgres"
      anymo memory save style "Short answers, please" --namespace user --type feedback
      anymo memory save undo "Every migration can be undone" --path "db/**"
      anymo memory save db --always
      anymo memory save tone "Short answers, please" --personal
      anymo memory save runbook - < runbook.md
    """
    if propose and allow_threat:
        raise click.UsageError("A proposal cannot override the threat scan.")
    if value is None:
        if all(fields[name] is None for name in TRIGGERS):
            raise click.UsageError(
                "Missing argument 'VALUE'. To save a text without a key, use `anymo remember TEXT`."
            )
        held = _approved(workspace, key, fields["namespace"])
        value = str(held.value)
        fields["personal"] = held.store == "personal"
    elif value == "-":
        value = value_from_stdin()
    else:
        refuse_an_expanded_glob(value, fields["paths"] or ())
    if title is not None:  # Without --title, the key keeps the title that it has.
        fields["title"] = title or key
    if propose:
        item = workspace.memory.propose(key, value, **fields)
    else:
        item = workspace.memory.save(key, value, allow_threat=allow_threat, **fields)
    report_item(item, as_json)
    report_details(workspace, item, value, fields, as_json)


@memory.command(short_help="Print a key's approved value.")
@click.argument("key")
@namespace_option
@_as_of_option
@in_workspace
def get(workspace: Workspace, key: str, namespace: str, as_of: str | None, as_json: bool) -> None:
    """Print the approved value of a key. Exits 1 if there is none.

    \b
    Examples:
      anymo memory get db
      anymo memory get city --namespace user --as-of 2026-03-01
    """
    item = _approved(workspace, key, namespace, as_of)
    if as_json:
        print_json(item.to_dict())
    else:
        click.echo(inert(str(item.value)))


def _approved(workspace: Workspace, key: str, namespace: str, as_of: str | None = None) -> Item:
    item = workspace.memory.get(key, namespace=namespace, as_of=as_of)
    if item:
        return item
    others = [
        other for other in NAMESPACES if workspace.memory.get(key, namespace=other, as_of=as_of)
    ]
    hint = f" Try --namespace {others[0]}." if others else ""
    raise NotFoundError(f"Nothing is approved for {key!r} in the namespace {namespace}.{hint}")


@memory.command("list", short_help="List approved memory.")
@any_namespace_option
@click.option("--type", type=_types, metavar="T", help="Only this type.")
@_as_of_option
@in_workspace
def list_items(workspace: Workspace, as_json: bool, **filters: Any) -> None:
    """List approved memory, and when each item was last given to an agent.

    A dash stands for the default namespace, type or store, which is `project`.
    `anymo review` shows what waits.

    \b
    Examples:
      anymo memory list
      anymo memory list --namespace user --as-of 2026-03-01
    """
    items = workspace.memory.list(**filters)
    times = last_given(workspace.internals.log, workspace.internals.memory.approved)
    if as_json:
        print_json({"items": [_with_last_given(item, times.get(item.slot)) for item in items]})
        return
    if items:
        click.echo("\n".join(table_of(items, times)))
    else:
        note("No approved memory. Save some with: anymo remember TEXT")
    if workspace.internals.memory.awaits_trust():
        note("The memory that your team shares is not used until you run `anymo trust`.")
    memory_review.report_queue(workspace)


def _with_last_given(item: Item, time: datetime | None) -> dict[str, Any]:
    return {**item.to_dict(), "last_given": time.isoformat() if time else None}


@memory.command(short_help="Change a value in your editor.")
@click.argument("key")
@namespace_option
@in_workspace
def edit(workspace: Workspace, key: str, namespace: str, as_json: bool) -> None:
    """Change a key's value in $VISUAL or $EDITOR.

    \b
    Example:
      anymo memory edit db
    """
    item = _approved(workspace, key, namespace)
    value = edited(str(item.value))
    if value is None:
        report_item(msgspec.structs.replace(item, duplicate=True), as_json)
        return
    with showing_if_refused(value):
        personal = item.store == "personal"
        saved = workspace.memory.save(key, value, namespace=namespace, personal=personal)
    report_item(saved, as_json)


@memory.command(short_help="Show a key's earlier values.")
@click.argument("key")
@namespace_option
@click.option("--all", "proposals", is_flag=True, help="Also what waits or was rejected.")
@in_workspace
def history(workspace: Workspace, key: str, namespace: str, proposals: bool, as_json: bool) -> None:
    """Show a key's values, oldest first.

    \b
    Example:
      anymo memory history db --all
    """
    revisions = workspace.memory.history(key, namespace=namespace, proposals=proposals)
    if as_json:
        print_json({"revisions": [item.to_dict() for item in revisions]})
        return
    for item in revisions:
        value = summary_of(item)
        when = local_time(item.decided or item.created)
        click.echo(f"{item.id[:8]}  {when}  {item.status:<10}  {item.origin:<6}  {value}")
    if not revisions:
        note(f"{key!r} has no history in the namespace {namespace}. --all includes proposals.")


@memory.command(short_help="Take back a key's latest change.")
@click.argument("key")
@namespace_option
@in_workspace
def undo(workspace: Workspace, key: str, namespace: str, as_json: bool) -> None:
    """Take back a key's latest approved change. Repeat it to go further back.

    \b
    Example:
      anymo memory undo db
    """
    item = workspace.memory.undo(key, namespace=namespace)
    if as_json:
        print_json(item.to_dict() if item else {"key": key, "namespace": namespace, "value": None})
    else:
        now = f"is again: {summary_of(item)}" if item else "has no value now."
        click.echo(f"Undone. {one_line(key)} {now}")


@memory.command(short_help="Erase a key and all its history.")
@click.argument("key")
@namespace_option
@yes_option
@in_workspace
def forget(workspace: Workspace, key: str, namespace: str, yes: bool, as_json: bool) -> None:
    """Erase every revision and proposal of a key, its file and its index entries, for good.

    \b
    Example:
      anymo memory forget old-address --namespace user
    """
    require_person("forget")
    slot = checked_slot(key, namespace)
    store = workspace.internals.memory.store_of(slot)
    confirm(f"Erase {name_of(key, namespace, store)}, with all its history?", yes)
    revisions = workspace.memory.history(key, namespace=namespace, proposals=True)
    was_shared = workspace.internals.memory.is_shared(slot)
    report_forgotten(workspace.memory.forget(key, namespace=namespace), as_json, "revision")
    if store == "personal":
        note("It was personal, and is now gone from all of your projects.")
    if was_shared or any(item.shared_as for item in revisions):
        note(
            "It was shared, so git still holds it, in its history and in other clones. "
            "Commit the removal of its file under .agents/memory/."
        )
    if any(item.store == "personal" for item in workspace.memory.history(key, namespace=namespace)):
        note("Your personal memory has this key too. To erase that, add --personal.")
    for run_id in dict.fromkeys(item.run_id[:12] for item in revisions if item.run_id):
        note(f"It came from a run that may still hold the words: anymo forget {run_id}")
