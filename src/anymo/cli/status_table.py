"""The table that `anymo status`, `init` and `index` print."""

from typing import Any

import click

from anymo.cli.output import cannot_use, counted, one_line, shortened, styled, synced_rows
from anymo.status import MOST_UNSYNCED

_SKIPPED_PATHS_SHOWN = 3
_WAITING_SHOWN = 5


def print_status(status: dict[str, Any], *, show_all: bool = False) -> None:
    """Print the result of `Workspace.status`. `show_all` gives each list whole."""
    _print_row("Workspace", one_line(status["workspace"]))
    _print_index(status["index"])
    if status["semantic"]:
        _print_row("Semantic", one_line(_semantic_state(status["semantic"])))
    _print_memory(status["memory"])
    for label, text in synced_rows(status["sync"]).items():
        _print_row(label, text)
    _print_unsynced(status["sync"]["unsynced"])
    most_rows = None if show_all else _WAITING_SHOWN
    _print_rows("Paused", [_paused_run(run) for run in status["paused_runs"]], most_rows)
    _print_rows("Worker", [_worker(worker) for worker in status["waiting_workers"]], most_rows)
    if status["skills"]:
        _print_row("Skills", f"{status['skills']:,}")
    for name in status["untrusted"]:
        _print_row("Untrusted", one_line(name), "see `anymo trust`")
    for problem in status["problems"]:
        _print_warning(problem)
    for notice in status["notices"]:
        _print_row("Notice", one_line(notice))
    failure = status["hook_failure"]
    if failure:
        _print_warning(f"A hook failed at {failure['time']}: {failure['error']}")
    _print_log(status["log"])
    sizes = [f"{name} {size / 1e6:,.1f}" for name, size in status["sizes"].items()]
    _print_row("On disk", f"{sum(status['sizes'].values()) / 1e6:,.1f} MB", *sizes)
    most_paths = None if show_all else _SKIPPED_PATHS_SHOWN
    _print_skipped(status["index"]["skipped"], most_paths)


def _print_index(index: dict[str, Any]) -> None:
    documents = index["documents"]
    counts_by_scope = []
    for scope, count in documents.items():
        name = "other" if scope == "files" else scope
        counts_by_scope.append(f"{count:,} {name}")
    _print_row("Indexed", counted(sum(documents.values()), "document"), *counts_by_scope)

    size = f"{index['bytes'] / 1e6:.1f} MB"
    engine = "FTS5" if index["engine"] == "fts5" else "searched by a scan, without FTS5"
    _print_row("Index", counted(index["passages"], "passage"), size, engine)


def _semantic_state(semantic: dict[str, Any]) -> str:
    if semantic["problem"]:
        return str(semantic["problem"])
    if semantic["waiting"]:
        return f"{counted(semantic['waiting'], 'passage')} to embed with `anymo index`"
    return "on"


def _print_memory(memory: dict[str, Any]) -> None:
    if not memory["trusted"]:
        _print_row("Memory", "not served: this .anymo/ may be someone else's. See `anymo trust`.")
    elif memory["pending"]:
        waiting = f"{memory['pending']:,} waiting for `anymo review`"
        _print_row("Memory", counted(memory["items"], "item"), waiting)
    else:
        _print_row("Memory", counted(memory["items"], "item"))
    for path, problem in memory["problems"].items():
        _print_warning(cannot_use(path, problem))


def _print_unsynced(unsynced: dict[str, int] | None) -> None:
    if not (unsynced and any(unsynced.values())):
        return
    counts = [
        (unsynced["memory"], "change", "to memory"),
        (unsynced["run_events"], "event", "of runs"),
    ]
    texts = [
        f"{'at least ' if count == MOST_UNSYNCED else ''}{counted(count, noun)} {where}"
        for count, noun, where in counts
        if count
    ]
    _print_row("Unsynced", " and ".join(texts), "run `anymo sync`")


def _paused_run(run: dict[str, Any]) -> str:
    command = "resume" if run["can_resume"] else "show"
    task = f'"{shortened(run["task"], 50)}"' if run["task"] else "A run"
    waits = f"{task} waits for approval"
    return f"{waits} (see `anymo {command} {one_line(run['run_id'][:12])}`)"


def _worker(worker: dict[str, Any]) -> str:
    waits = f"{shortened(worker['worker'], 40)} waits for review"
    return f"{waits} (see `anymo swarm diff {one_line(worker['run_id'][:12])}`)"


def _print_rows(label: str, texts: list[str], most: int | None) -> None:
    shown = texts[:most]
    for text in shown:
        _print_row(label, text)
    if len(shown) < len(texts):
        _print_row("", styled(f"and {len(texts) - len(shown):,} more (status --all)", dim=True))


def _print_log(log: dict[str, Any]) -> None:
    _print_row("Log", counted(log["events"], "event"), counted(log["runs"], "run"))
    if log.get("server"):
        _print_row("Team", one_line(log["server"]), f"as member {log['member']}")
    if log["cleanup_pending"]:
        _print_warning("Forgotten bytes may still be on disk: another process blocks the clean-up.")


def _print_skipped(paths_by_reason: dict[str, list[str]], most_paths: int | None) -> None:
    total = sum(len(paths) for paths in paths_by_reason.values())
    _print_row("Skipped", counted(total, "file"))
    for reason, paths in paths_by_reason.items():
        click.echo(f"  {reason} ({len(paths):,})")
        shown = paths[:most_paths]
        # One write, since there may be many thousands of paths.
        click.echo("".join(f"    {one_line(path)}\n" for path in shown), nl=False)
        if len(shown) < len(paths):
            click.echo(styled(f"    and {len(paths) - len(shown):,} more (status --all)", dim=True))


def _print_warning(text: str) -> None:
    _print_row("Warning", one_line(text))


def _print_row(label: str, value: str, *details: str) -> None:
    row = f"{styled(label.ljust(10), bold=True)} {value}"
    if details:
        row += f" ({', '.join(details)})"
    click.echo(row)
