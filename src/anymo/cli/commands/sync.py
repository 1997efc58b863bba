"""`sync`, `restore` and `audit`."""

import contextlib
import json
import math
import signal
from datetime import UTC, datetime

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, is_unattended, yes_option
from anymo.cli.output import (
    counted,
    local_time,
    note,
    note_waiting,
    one_line,
    print_json,
    shortened,
)
from anymo.cli.spending import consent
from anymo.errors import NotFoundError, SyncError
from anymo.safety.actor import require_person
from anymo.storage.sync_link import link_summary
from anymo.sync import audit as auditing
from anymo.sync.engine import Sync
from anymo.sync.format.keys import AuditKey, Operator
from anymo.sync.linked_store import Report
from anymo.sync.links import Links
from anymo.sync.watching import watch
from anymo.workspace import Workspace

_no_anchor_option = click.option("--no-anchor", is_flag=True, help="Leave the chain out.")


@click.command(short_help="Merge with a store, and upload what changed, encrypted.")
@click.option(
    "--to",
    metavar="DIR|URL",
    help="A folder, s3://BUCKET/PREFIX or 0g+https://INDEXER. It is remembered.",
)
@click.option("--watch", "keep_going", is_flag=True, help="Go on syncing until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86_400),
    metavar="SECONDS",
    help="With --watch, the time between syncs. Default: 3, or 600 with an anchor.",
)
@click.option("--reupload", is_flag=True, help="Write a damaged or expiring store anew.")
@_no_anchor_option
@yes_option
@in_workspace
def sync(
    workspace: Workspace,
    to: str | None,
    keep_going: bool,
    interval: float | None,
    reupload: bool,
    no_anchor: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Merge what your other machines have synced, and upload what changed here, encrypted.

    \b
    Examples:
      anymo sync --to /mnt/backup/my-agent
      anymo sync --watch
    """
    if keep_going and reupload:
        raise click.UsageError("Give either --watch or --reupload, not both.")
    if interval and math.isnan(interval):
        raise click.UsageError("--interval takes a number of seconds.")
    asking = consent(yes or keep_going or is_unattended())

    def ask(question: str, matters: bool) -> None:
        confirm(question, yes or (is_unattended() and not matters))

    engine = Sync(workspace, Operator.load(), asking, ask, use_anchor=not no_anchor)
    if not keep_going:
        _show(engine.sync(to, reupload=reupload), "Synced with", as_json)
        return
    is_anchored = link_summary(workspace.internals.state)["token"] and not no_anchor
    interval = interval or (600 if is_anchored else 3)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        for report in watch(engine, to, workspace.internals.log, interval, note):
            _show(report, "Synced with", as_json)


@click.command(short_help="Rebuild memory from a store.")
@click.option("--from", "source", required=True, metavar="DIR|URL", help="The store.")
@_no_anchor_option
@yes_option
@in_workspace
def restore(workspace: Workspace, source: str, no_anchor: bool, yes: bool, as_json: bool) -> None:
    """Rebuild memory from a store and your key. It adds to what is here, and uploads nothing.

    \b
    Example:
      anymo restore --from /mnt/backup/my-agent
    """
    report = Sync(workspace, Operator.load(), use_anchor=not no_anchor).restore(source)
    _show(report, "Restored from", as_json)


@click.command(short_help="Verify the synced activity log, and replay its tool calls.")
@click.option("--from", "source", metavar="DIR|URL", help="The store, if not this workspace's.")
@click.option("--key", envvar="ANYMO_AUDIT_KEY", metavar="KEY", help="Or $ANYMO_AUDIT_KEY.")
@click.option("--lend", is_flag=True, help="Print a key that opens this log and nothing else.")
@_no_anchor_option
@in_workspace
def audit(
    workspace: Workspace,
    source: str | None,
    key: str | None,
    lend: bool,
    no_anchor: bool,
    as_json: bool,
) -> None:
    """Verify the activity log in a store, and list its tool calls. None of them is run.

    \b
    Examples:
      anymo audit
      anymo audit --lend
      ANYMO_AUDIT_KEY=anymo-audit-... anymo audit --from s3://bucket/my-agent
    """
    require_person("audit")
    if lend:
        _lend(workspace, as_json)
        return
    try:
        opener = AuditKey.parse(key) if key else Operator.load()
    except SyncError as error:
        raise SyncError(f"{error} An auditor puts a lent key in ANYMO_AUDIT_KEY.") from None
    found = auditing.audit(workspace, source, opener, use_anchor=not no_anchor)
    calls = found.tool_calls()
    if as_json:
        print_json({"ok": True, **msgspec.to_builtins(found), "tool_calls": calls})
        return
    for call in calls:
        when = local_time(datetime.fromtimestamp(call["ts"] / 1000, UTC))
        what = shortened(f"{call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)}", 90)
        click.echo(f"{when}  {one_line(call['run'][:12])}  {call['status']:<7}  {what}")
    checks = ["its signature", *["the anchor"] * found.anchored]
    checks += ["this machine's log"] * bool(found.matches_local_log)
    click.echo(
        f"Head {found.sequence} matches {' and '.join(checks)}: "
        f"{counted(len(found.entries), 'event')}, {counted(len(calls), 'tool call')}."
    )
    for machine, checkpoint in found.checkpoints.items():
        click.echo(one_line(f"Checkpoint of machine {machine}: {checkpoint}"))


def _lend(workspace: Workspace, as_json: bool) -> None:
    operator = Operator.load()
    if not (agent := Links(workspace.internals.state, operator).load().agent):
        raise NotFoundError("There is no activity log before the first `anymo sync`.")
    lent = str(operator.audit_key(agent))
    print_json({"audit_key": lent}) if as_json else click.echo(lent)
    note("It opens this agent's conversations and tool calls, now and later, and no memory.")


def _show(report: Report, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(msgspec.structs.asdict(report))
        return
    changes = {
        f"{counted(report.received, 'key')} received": report.received,
        f"{counted(report.forgotten, 'key')} forgotten": report.forgotten,
        f"{report.uploaded_bytes:,} bytes uploaded": report.uploaded_bytes,
        "anchored": report.anchor_updates,
    }
    done = ", ".join(text for text, count in changes.items() if count) or "nothing changed"
    click.echo(one_line(f"{verb} {report.store} at head {report.sequence}: {done}."))
    note_waiting(report.pending)
