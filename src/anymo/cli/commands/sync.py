"""The `sync`, `restore` and `audit` commands, which work with an encrypted store."""

import contextlib
import json
import signal
from datetime import UTC, datetime
from functools import cache, partial

import click
import msgspec

from anymo.cli.options import confirm, in_workspace, is_unattended, no_anchor_option, yes_option
from anymo.cli.output import (
    counted,
    local_time,
    note,
    note_risks,
    note_waiting,
    one_line,
    print_json,
    shortened,
)
from anymo.cli.spending import confirm_cost
from anymo.cli.value_types import AUDIT_KEY, STORE, Seconds
from anymo.errors import NotFoundError
from anymo.safety.actor import require_person
from anymo.safety.text import inert
from anymo.storage.sync_link import link_summary
from anymo.sync.api import Question, Sync
from anymo.sync.audit import Audit
from anymo.sync.format.keys import AuditKey, Operator
from anymo.sync.linked_store import Report
from anymo.sync.links import Links
from anymo.sync.watching import watch
from anymo.workspace import Workspace

_WATCH_SECONDS = 3
_ANCHORED_WATCH_SECONDS = 600  # With an anchor, each sync that changes something costs money.


@click.command()
@click.option(
    "--to",
    type=STORE,
    metavar="DIR|URL",
    help="A folder, s3://BUCKET/PREFIX or 0g+https://INDEXER. It is remembered.",
)
@click.option("--watch", "watching", is_flag=True, help="Go on syncing until Ctrl-C.")
@click.option(
    "--interval",
    type=Seconds(0.1, 86_400),
    metavar="SECONDS",
    help="With --watch, the time between syncs. Default: 3, or 600 with an anchor.",
)
@click.option("--reupload", is_flag=True, help="Write a damaged or expiring store anew.")
@click.option(
    "--forget",
    "run_ids",
    multiple=True,
    metavar="RUN",
    help="Erase a run from the store, even one that is not here. Can be repeated.",
)
@no_anchor_option
@yes_option
@in_workspace
def sync(
    workspace: Workspace,
    to: str | None,
    watching: bool,
    interval: float | None,
    reupload: bool,
    run_ids: tuple[str, ...],
    no_anchor: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Merge what your other machines have synced, and upload what changed here, encrypted.

    At a first sync, a value that differs from the store's waits as a proposal. With --yes, the
    later of the two holds.

    \b
    Examples:
      anymo sync --to /mnt/backup/my-agent
      anymo sync --watch
    """
    if watching and reupload:
        raise click.UsageError("Give either --watch or --reupload, not both.")
    if run_ids and (watching or reupload):
        raise click.UsageError("Give --forget without --watch or --reupload.")
    approve = partial(_approve, yes=yes, watching=watching)
    # Cached, so that a watch asks the keychain for the key once and not at each sync.
    sync_with = cache(partial(Sync, workspace, approve=approve, anchor=not no_anchor))
    if run_ids:
        confirm(f"Erase {counted(len(run_ids), 'run')} from the store?", yes)
    if not watching:
        report = sync_with(to).run(overwrite=yes, reupload=reupload, forget=run_ids)
        _print_report(report, "Synced with", as_json)
        return

    has_token = link_summary(workspace.internals.state)["token"]
    if interval is None:
        interval = _ANCHORED_WATCH_SECONDS if has_token and not no_anchor else _WATCH_SECONDS
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reports = watch(
        lambda store: sync_with(store).run(overwrite=yes),
        to,
        workspace.internals.log,
        interval,
        note,
    )
    with contextlib.suppress(KeyboardInterrupt):
        for report in reports:
            _print_report(report, "Synced with", as_json)


def restore_from_a_store(
    workspace: Workspace, source: str, *, no_anchor: bool, yes: bool, as_json: bool
) -> None:
    """Do the work of `anymo restore --from`."""
    report = Sync(workspace, source, anchor=not no_anchor).restore()
    _print_report(report, "Restored from", as_json)


@click.command()
@click.option(
    "--from", "source", type=STORE, metavar="DIR|URL", help="The store, if not this workspace's."
)
@click.option(
    "--key", type=AUDIT_KEY, envvar="ANYMO_AUDIT_KEY", metavar="KEY", help="Or $ANYMO_AUDIT_KEY."
)
@click.option("--lend", is_flag=True, help="Print a key that opens this log and nothing else.")
@no_anchor_option
@in_workspace
def audit(
    workspace: Workspace,
    source: str | None,
    key: AuditKey | None,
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
        _print_audit_key(workspace, as_json)
        return
    result = Sync(workspace, source, anchor=not no_anchor).audit(key=str(key) if key else None)
    _print_audit(result, as_json)


def _approve(question: Question, *, yes: bool, watching: bool) -> bool:
    """Ask, and end the command on a no. With nobody there, only a loss needs --yes."""
    if question.kind == "spend":
        confirm_cost(question.text, yes or watching or is_unattended())
    elif question.kind == "loss" or not is_unattended():
        confirm(inert(question.text), yes)
    return True


def _print_audit(result: Audit, as_json: bool) -> None:
    calls = result.tool_calls
    if as_json:
        print_json(msgspec.to_builtins(result))
        return
    for call in calls:
        when = local_time(datetime.fromtimestamp(call["ts"] / 1000, UTC))
        arguments = json.dumps(call["arguments"], ensure_ascii=False)
        what = shortened(f"{call['tool']} {arguments}", 90)
        click.echo(f"{when}  {one_line(call['run'][:12])}  {call['status']:<7}  {what}")

    matched = ["its signature"]
    if result.anchored:
        matched.append("the anchor")
    if result.matches_local_log:
        matched.append("this machine's log")
    click.echo(
        f"Head {result.sequence} matches {' and '.join(matched)}: "
        f"{counted(len(result.entries), 'event')}, {counted(len(calls), 'tool call')}."
    )
    for machine, checkpoint in result.checkpoints.items():
        click.echo(one_line(f"Checkpoint of machine {machine}: {checkpoint}"))


def _print_audit_key(workspace: Workspace, as_json: bool) -> None:
    operator = Operator.load()
    link = Links(workspace.internals.state, operator).load()
    if not link.agent:
        raise NotFoundError("There is no activity log before the first `anymo sync`.")
    audit_key = str(operator.audit_key(link.agent))
    if as_json:
        print_json({"audit_key": audit_key})
    else:
        click.echo(audit_key)
    note("It opens this agent's conversations and tool calls, now and later, and no memory.")


def _print_report(report: Report, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(msgspec.structs.asdict(report))
        _note_undeleted(report)
        return
    changes = []
    if report.received:
        changes.append(f"{counted(report.received, 'key')} received")
    if report.forgotten:
        changes.append(f"{counted(report.forgotten, 'key')} forgotten")
    if report.uploaded_bytes:
        changes.append(f"{report.uploaded_bytes:,} bytes uploaded")
    if report.anchor_updates:
        changes.append("anchored")
    if report.undeleted_blobs:
        changes.append(f"{counted(report.undeleted_blobs, 'old blob')} not deleted")
    summary = ", ".join(changes) or "nothing changed"
    click.echo(one_line(f"{verb} {report.store} at head {report.sequence}: {summary}."))
    _note_undeleted(report)
    for key, risks in report.risks.items():
        note_risks(key, risks)
    note_waiting(report.pending)


def _note_undeleted(report: Report) -> None:
    if report.undeleted_blobs:
        note(
            f"Warning: the store keeps {counted(report.undeleted_blobs, 'old blob')}, which may "
            "hold what you have forgotten. Allow deleting there, and sync again. "
            f"{report.undeleted_because}"
        )
