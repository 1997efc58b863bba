"""`query` and `context-pack`."""

import re
import shutil
import sys

import click

from anymo.cli.options import Command, budget_option, in_workspace
from anymo.cli.output import counted, inert, note, one_line, print_json, styled
from anymo.context.packs import DEFAULT_BUDGET
from anymo.search.documents import SCOPES
from anymo.search.engine import MAX_RESULTS
from anymo.search.hits import Hit
from anymo.search.planner import MODES, plan
from anymo.search.text.terms import terms
from anymo.workspace import Workspace

_LINES_SHOWN = 3


def _search_options(function: Command) -> Command:
    for option in (
        click.option(
            "--reasoning",
            type=click.Choice(["low", "medium", "high"], case_sensitive=False),
            help="The caller's reasoning level; high selects the deep mode.",
        ),
        click.option(
            "--mode",
            type=click.Choice(MODES, case_sensitive=False),
            help="fast: the words as typed. balanced (default): synonyms too. "
            "deep: also each part of a long question.",
        ),
        click.option(
            "--source",
            "sources",
            type=click.Choice(SCOPES, case_sensitive=False),
            multiple=True,
            help="Search only this scope. Can be repeated.",
        ),
        click.argument("words", metavar="TEXT", nargs=-1, required=True),
    ):
        function = option(function)
    return function


def _mode(mode: str | None, reasoning: str | None) -> str:
    return mode or ("deep" if reasoning == "high" else "balanced")


@click.command(short_help="Search the workspace.")
@_search_options
@click.option(
    "-n",
    "--max-results",
    type=click.IntRange(1, MAX_RESULTS),
    default=10,
    show_default=True,
    metavar="N",
    help="The most hits to show.",
)
@click.option("--since", metavar="TIME", help="Only what is from then or later, e.g. 2026-03-01.")
@click.option("--until", metavar="TIME", help="Only what is from then or earlier.")
@click.option("--run", "run_id", metavar="RUN", help="Only this run's events and artifacts.")
@in_workspace
def query(
    workspace: Workspace,
    words: tuple[str, ...],
    sources: tuple[str, ...],
    mode: str | None,
    reasoning: str | None,
    max_results: int,
    as_json: bool,
    **within: str | None,
) -> None:
    """Search the workspace. The index is built and kept current as needed.

    \b
    Examples:
      anymo query "auth flow"
      anymo query "parse_config" --source code -n 3
      anymo query "how are tokens issued, and where are they stored?" --mode deep
      anymo query -- --dry-run
    """
    text, mode = " ".join(words), _mode(mode, reasoning)
    hits = workspace.query(text, sources=sources, mode=mode, max_results=max_results, **within)
    if as_json:
        print_json({"results": [hit.to_dict() for hit in hits]})
    elif hits:
        concepts = plan(text, mode, {}).subqueries[0].concepts
        asked = {c.term for c in concepts}.union(*(p for c in concepts for p in c.synonyms))
        click.echo("\n\n".join(_render(hit, asked) for hit in hits))
    else:
        note(f"No hits in {workspace.root}. `anymo status` shows what is indexed.")


@click.command("context-pack", short_help="Gather passages for a task within a token budget.")
@_search_options
@budget_option(DEFAULT_BUDGET)
@in_workspace
def context_pack(
    workspace: Workspace,
    words: tuple[str, ...],
    sources: tuple[str, ...],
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
    pack = workspace.context_pack(
        " ".join(words), budget=budget, sources=sources, mode=_mode(mode, reasoning)
    )
    if as_json:
        print_json(pack.to_dict())
        return
    click.echo(inert(pack.text), nl=False)
    note(
        f"{counted(len(pack.packets), 'packet')}, about {pack.tokens:,} of {budget:,} tokens, "
        f"{pack.omitted} left out."
    )


def _render(hit: Hit, asked: set[str]) -> str:
    lines = hit.snippet.split("\n")
    quote = hit.anchors[0].quote
    best = next((n for n, line in enumerate(lines) if quote in line), 0)
    first = hit.lines[0] if hit.lines else 1
    place = f"{hit.path}:{first + best}" if hit.lines else hit.location
    heading = [
        styled(one_line(place), fg="cyan", bold=True),
        styled(f"{hit.score:.2f} {hit.source}{' verified' * hit.verified}", fg="green"),
        styled(one_line(hit.why_matched), dim=True),
    ]
    filled = [n for n, line in enumerate(lines) if line.strip()]
    start = max(min(filled.index(best) if best in filled else 0, len(filled) - _LINES_SHOWN), 0)
    shown = {n: lines[n].expandtabs(4) for n in filled[start : start + _LINES_SHOWN]}
    indent = min((len(line) - len(line.lstrip()) for line in shown.values()), default=0)
    width = max(shutil.get_terminal_size().columns - 9, 20) if sys.stdout.isatty() else 200
    rows = ["  ".join(heading)]
    for n, line in shown.items():
        number = styled(f"{first + n if hit.lines else '':>6}", dim=True)
        rows.append(f"{number}  {_highlighted(_window(line[indent:], asked, width), asked)}")
    return "\n".join(rows)


def _window(line: str, asked: set[str], width: int) -> str:
    """The part of a long line around its first match."""
    if len(line) <= width:
        return line
    words = (word for word in re.finditer(r"\w+", line) if not asked.isdisjoint(terms(word[0])))
    found = next(words, None)
    if found and found.end() > width - 3:
        line = "..." + line[max(found.start() - width // 3, 0) :]
    return line if len(line) <= width else line[: width - 3] + "..."


def _highlighted(line: str, asked: set[str]) -> str:
    def mark(word: re.Match[str]) -> str:
        found = not asked.isdisjoint(terms(word[0]))
        return styled(word[0], fg="yellow", bold=True) if found else word[0]

    return re.sub(r"\w+", mark, inert(line))
