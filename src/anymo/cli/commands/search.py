"""The `query` and `context-pack` commands, which search the workspace."""

from pathlib import Path

import click

from anymo.cli.hit_format import format_hits
from anymo.cli.options import budget_option, in_workspace
from anymo.cli.output import counted, inert, note, print_json
from anymo.cli.value_types import START_TIME, TIME
from anymo.context.packs import DEFAULT_BUDGET
from anymo.search.documents import SCOPES
from anymo.search.engine import MAX_RESULTS
from anymo.search.hits import WEAK_ANSWER, is_weak_answer
from anymo.search.planner import MODES
from anymo.workspace import Workspace

_text_argument = click.argument("words", metavar="TEXT", nargs=-1, required=True)
_source_option = click.option(
    "--source",
    "sources",
    type=click.Choice(SCOPES, case_sensitive=False),
    multiple=True,
    help="Search only this scope. Can be repeated.",
)
_path_option = click.option(
    "--path",
    "paths",
    metavar="GLOB",
    multiple=True,
    help="Search only this folder, file or glob, e.g. src/ or '*.md'. Can be repeated.",
)
_mode_option = click.option(
    "--mode",
    type=click.Choice(MODES, case_sensitive=False),
    help="fast: the words as typed. balanced (default): synonyms too. "
    "deep: also each part of a long question.",
)
_reasoning_option = click.option(
    "--reasoning",
    type=click.Choice(["low", "medium", "high"], case_sensitive=False),
    help="The caller's reasoning level; high selects the deep mode.",
)


@click.command()
@_text_argument
@_source_option
@_path_option
@_mode_option
@_reasoning_option
@click.option(
    "-n",
    "--max-results",
    type=click.IntRange(1, MAX_RESULTS),
    default=10,
    show_default=True,
    metavar="N",
    help="The most hits to show.",
)
@click.option(
    "--since",
    type=START_TIME,
    metavar="TIME",
    help="Only what is from then or later, e.g. 2026-03-01.",
)
@click.option("--until", type=TIME, metavar="TIME", help="Only what is from then or earlier.")
@click.option("--run", "run_id", metavar="RUN", help="Only this run's events and artifacts.")
@in_workspace
def query(
    workspace: Workspace,
    words: tuple[str, ...],
    sources: tuple[str, ...],
    paths: tuple[str, ...],
    mode: str | None,
    reasoning: str | None,
    max_results: int,
    since: str | None,
    until: str | None,
    run_id: str | None,
    as_json: bool,
) -> None:
    """Search files, commits, memory and past conversations.

    The index is built and kept current as needed. `search` and `query` are the same command.

    \b
    Examples:
      anymo search "auth flow"
      anymo search "parse_config" --source code -n 3
      anymo search "timeout" --path src/client --path "*.md"
      anymo search "how are tokens issued, and where are they stored?" --mode deep
      anymo search -- --dry-run
    """
    text = " ".join(words)
    mode = mode or _default_mode(reasoning)
    hits = workspace.query(
        text,
        sources=sources,
        mode=mode,
        max_results=max_results,
        since=since,
        until=until,
        run_id=run_id,
        paths=_from_here(paths, workspace.root),
    )
    if as_json:
        verdict = {"weak": is_weak_answer(hits)} if hits else {}
        print_json({"results": [hit.to_dict() for hit in hits], **verdict})
    elif hits:
        click.echo(format_hits(hits, text, mode))
        if is_weak_answer(hits):
            note(WEAK_ANSWER)
    else:
        note(f"No hits in {workspace.root}. `anymo status` shows what is indexed.")


@click.command("context-pack")
@_text_argument
@_source_option
@_path_option
@_mode_option
@_reasoning_option
@budget_option(DEFAULT_BUDGET)
@in_workspace
def context_pack(
    workspace: Workspace,
    words: tuple[str, ...],
    sources: tuple[str, ...],
    paths: tuple[str, ...],
    mode: str | None,
    reasoning: str | None,
    budget: int,
    as_json: bool,
) -> None:
    """Gather the best passages for a task, as text to give to a model.

    \b
    Examples:
      anymo context-pack "fix the login bug"
      anymo context-pack "how retries work" --budget 1000 --source code
    """
    mode = mode or _default_mode(reasoning)
    pack = workspace.context_pack(
        " ".join(words),
        budget=budget,
        sources=sources,
        mode=mode,
        paths=_from_here(paths, workspace.root),
    )
    if as_json:
        print_json(pack.to_dict())
        return
    click.echo(inert(pack.text), nl=False)
    note(
        f"{counted(len(pack.packets), 'packet')}, about {pack.tokens:,} of {budget:,} tokens, "
        f"{pack.omitted} left out."
    )


def _from_here(paths: tuple[str, ...], root: Path) -> list[str]:
    """In a folder of the workspace, a path that starts with . or .. starts there, as in a shell."""
    found = []
    for path in paths:
        first_name, _, _ = path.replace("\\", "/").partition("/")
        is_from_here = first_name in (".", "..") and Path.cwd().is_relative_to(root.resolve())
        found.append(f"{Path.cwd()}/{path.removeprefix('./')}" if is_from_here else path)
    return found


def _default_mode(reasoning: str | None) -> str:
    return "deep" if reasoning == "high" else "balanced"
