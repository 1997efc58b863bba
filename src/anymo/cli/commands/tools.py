"""The `tool-search` command, which ranks tools by how well they fit a task."""

import json
from typing import IO, Any

import click

from anymo.cli.options import in_workspace, text_of
from anymo.cli.output import note, one_line, print_json, shortened, styled
from anymo.errors import InputError
from anymo.workspace import Workspace


@click.command("tool-search")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option(
    "--tools",
    type=click.File("rb"),
    metavar="FILE",
    help="Rank these specs instead: JSON as MCP's tools/list gives it. - is stdin.",
)
@click.option(
    "-n",
    "--max-results",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="The most tools to show.",
)
@in_workspace
def tool_search(
    workspace: Workspace,
    words: tuple[str, ...],
    tools: IO[bytes] | None,
    max_results: int,
    as_json: bool,
) -> None:
    """Rank Anymo's own tools and those of trusted MCP servers, or the specs in a file.

    \b
    Examples:
      anymo tool-search "read a file"
      anymo tool-search "open a pull request" --tools tools.json
    """
    if tools:
        specs = _read_specs(tools)
    else:
        specs = None
        for notice in workspace.internals.registry.discover():
            note(notice)
    hits = workspace.tool_search(" ".join(words), tools=specs, max_results=max_results)
    if as_json:
        print_json({"results": [hit.to_dict() for hit in hits]})
        return
    for hit in hits:
        name = styled(one_line(hit.title), fg="cyan", bold=True)
        score = styled(f"{hit.score:.2f}", fg="green")
        reason = styled(one_line(hit.why_matched), dim=True)
        click.echo(f"{name}  {score}  {reason}")
        click.echo(f"    {shortened(hit.anchors[0].quote, 200)}")
    if not hits:
        note("No tool matches.")


def _read_specs(file: IO[bytes]) -> Any:
    text = text_of(file)
    try:
        return json.loads(text) or []  # None would mean the workspace's own tools.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not JSON: {error}.") from None
