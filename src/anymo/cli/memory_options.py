"""What the memory commands share."""

import click

from anymo.cli.options import Command
from anymo.cli.output import note, note_risks, one_line, print_json
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES, Item, risks_of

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
        click.echo(f"Proposed {name} as {item.id}. It waits for `anymo memory review`.")
    elif item.status == "approved" and item.value is None:
        click.echo(f"Deleted {name}.")
    elif item.status == "approved" and item.store == "personal":
        click.echo(f"Saved {name}, for every project.")
    elif item.status == "approved":
        click.echo(f"Saved {name}: .anymo/memory/{item.path}")
    else:
        click.echo(f"{item.status.capitalize()} {name}.")
    warn_if_base_changed(item)
    if item.status == "approved":
        note_risks(item.key, risks_of(item))
    if item.shared_as and not item.duplicate and item.status in ("approved", "proposed"):
        file = f".agents/memory/{one_line(item.shared_as)}"
        note(f"It is shared. Others get a change once {file} is committed and merged.")


def warn_if_base_changed(item: Item) -> None:
    """Remark on an approval that replaced a value newer than its proposal."""
    if item.base_changed and item.status == "approved":
        note(
            f"The value of {one_line(item.key)} had changed since this was proposed, and this "
            "replaced the newer one. `anymo memory undo` brings that back."
        )
