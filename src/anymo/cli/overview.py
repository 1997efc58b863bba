"""A bare `anymo`: how things stand in this project, and what to do next."""

import os

import click

from anymo.cli.output import counted, error_line, one_line, shell_word, shortened, styled
from anymo.errors import AnymoError, WorkspaceError
from anymo.integrations.overview import Overview, overview_of
from anymo.safety.redact import hide_home
from anymo.storage.sites import find_site

_MOST_STEPS = 3
_ABOUT = "Anymo gives your coding agents a memory that you review."


def print_overview() -> None:
    """Print the overview of the workspace around the current folder, or why there is none."""
    try:
        site = find_site(None, None)
    except WorkspaceError as error:
        click.echo(f"{_ABOUT}\n{error_line(error)}")
    except OSError as error:
        click.echo(f"{_ABOUT}\nThe current folder cannot be read: {error.strerror}.")
    else:
        click.echo(f"Anymo in {one_line(hide_home(str(site.root)))}")
        try:
            overview = overview_of(site)
        except (AnymoError, OSError) as error:
            _print_rows({"Problem": error_line(error)})
            _print_steps({"anymo doctor": "find the cause, and its cure"})
        else:
            _print_rows(_rows_of(overview))
            _print_steps(_steps_for(overview))
    click.echo("\n`anymo --help` lists every command.")


def _rows_of(overview: Overview) -> dict[str, str]:
    if overview.is_gone:
        memory = "its .anymo/ folder has gone"
    elif not overview.is_trusted:
        memory = "not used, as it may be someone else's"
    else:
        memory = f"{overview.memories:,}" if overview.memories else "none yet"
    rows = {"Memories": memory}
    if overview.waiting:
        rows["To review"] = counted(overview.waiting, "proposal")
    if overview.shared_awaits_trust:
        rows["Shared"] = "your team's memory is not used until you trust it"
    rows["Connected"] = ", ".join(overview.clients) or "no coding agent yet"
    if overview.unimported:
        rows["Not imported"] = shortened(", ".join(overview.unimported), 100)
    return rows


def _steps_for(overview: Overview) -> dict[str, str]:
    """Commands with their reasons, the most pressing first."""
    if overview.is_gone:
        return {"anymo memory list": "bring back any memory that git's folder has a copy of"}
    if not overview.is_trusted:
        return {"anymo trust": "see what came with this folder, and accept it"}
    steps = {}
    if overview.shared_awaits_trust:
        steps["anymo trust"] = "use the memory that your team shares"
    if overview.waiting:
        steps["anymo review"] = "approve or reject each proposal"
    if not overview.clients:
        steps["anymo connect"] = "give your coding agents this memory"
    if overview.unimported:
        folder = one_line(shell_word(os.path.relpath(overview.root)))
        steps[f"anymo memory import {folder}"] = "propose each rule of your rule files as a memory"
    if not (steps and overview.memories):
        steps['anymo remember "TEXT"'] = "save a rule or a fact"
    if len(steps) == 1 and overview.clients and not overview.waiting:
        steps['anymo search "WORDS"'] = "search files, memory and past conversations"
        steps["anymo doctor"] = "check that it is all working"
    return dict(list(steps.items())[:_MOST_STEPS])


def _print_steps(steps: dict[str, str]) -> None:
    click.echo("\nNext:")
    _print_rows(steps)


def _print_rows(rows: dict[str, str]) -> None:
    width = max(map(len, rows))
    for label, text in rows.items():
        click.echo(f"  {styled(label.ljust(width), bold=True)}  {text}")
