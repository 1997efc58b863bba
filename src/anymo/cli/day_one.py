"""What `connect` offers to bring in: the project's rule files and the client's conversations."""

import os
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import click

from anymo.cli.commands import memory_import
from anymo.cli.options import is_unattended, opened
from anymo.cli.output import counted, note, note_waiting, one_line, shell_word, shortened
from anymo.errors import AnymoError
from anymo.integrations.coding_agents.past_conversations import transcripts_of
from anymo.memory.rule_files.finding import rule_files_under
from anymo.memory.rule_files.selecting import holds_rules_alone
from anymo.storage.sites import Site
from anymo.workspace import Workspace

_MOST_NAMED = 20
_LEARN = "To propose what is worth keeping from them, run `anymo learn`."


def offer(
    site: Site,
    clients: Sequence[str],
    *,
    may_ask: bool,
    import_transcripts: Callable[[Workspace, Sequence[Path]], object],
) -> None:
    """Ask at a terminal whether to import each. Elsewhere, only print the commands."""
    asks = may_ask and not is_unattended() and sys.stderr.isatty()
    option = ["--workspace", shell_word(str(site.root))] if site.is_named else []

    files = rule_files_under(site.root, in_a_project=True)
    if files and _has_rules_to_import(site):
        paths = [file.path for file in files]
        names = ", ".join(path.relative_to(site.root).as_posix() for path in paths)
        note(f"\nThis project has {counted(len(files), 'rule file')}: {shortened(names, 200)}")
        targets = [site.root] if holds_rules_alone(site.root, site.root, files) else paths
        if asks and _agrees("Propose their rules as memory, for your review?"):
            _import_rules(site, targets)
        else:
            note("To propose their rules as memory:")
            for target in targets:
                _show(["anymo memory import", _as_typed(target), *option])

    transcripts = [path for client in clients for path in transcripts_of(client, site.home)]
    if transcripts:
        keeper = "The client has" if len(clients) == 1 else "The clients have"
        note(f"\n{keeper} kept {counted(len(transcripts), 'conversation')} from here.")
        if asks and _agrees("Import them, so that they can be searched?"):
            with opened(site) as workspace:
                import_transcripts(workspace, transcripts)
        else:
            words = _as_arguments(transcripts)
            is_cut = len(words) > _MOST_NAMED
            note("To import the latest (a terminal offers all):" if is_cut else "To import them:")
            _show(["anymo import", *words[-_MOST_NAMED:], *option])
        note(_LEARN)


def _has_rules_to_import(site: Site) -> bool:
    try:
        with opened(site) as workspace:
            return bool(workspace.internals.memory.unimported_rule_files(at_any_depth=True))
    except AnymoError:
        return True  # The client is connected all the same, and the import will name the fault.


def _agrees(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)
        return False


def _import_rules(site: Site, targets: list[Path]) -> None:
    with opened(site) as workspace:
        for target in targets:
            memory_import.show(workspace.memory.import_folder(target), approved=False)
        note_waiting(workspace.memory.status()["pending"])


def _show(words: list[str]) -> None:
    note(one_line(f"  {' '.join(words)}"))


def _as_typed(path: Path) -> str:
    here = Path.cwd()
    typed = str(path.relative_to(here) if path.is_relative_to(here) else path)
    return shell_word(f".{os.sep}{typed}" if typed.startswith("-") else typed)


def _as_arguments(transcripts: list[Path]) -> list[str]:
    """A glob stands for the files of a folder, if all of them are meant."""
    words = []
    for folder, group in groupby(sorted(transcripts), key=lambda path: path.parent):
        paths = list(group)
        if len(paths) > 1 and set(paths) == set(folder.glob("*.jsonl")):
            words.append(f"{_as_typed(folder)}{os.sep}*.jsonl")
        else:
            words += map(_as_typed, paths)
    return words
