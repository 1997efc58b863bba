"""A run as the person at the terminal sees it."""

import signal
import sys
from collections.abc import Callable

import click
import msgspec

from anymo.agent.owner import Options
from anymo.agent.runner import Outcome, Runner
from anymo.cli.options import is_unattended
from anymo.cli.output import counted, inert, note, print_json, shortened
from anymo.safety.known_keys import MaskedStream, mask_known_keys
from anymo.workspace import Workspace

allow_option = click.option(
    "--allow", multiple=True, metavar="TOOL", help="Approve this tool's calls. Can be repeated."
)
approve_all_option = click.option("-y", "--yes", is_flag=True, help="Approve every call.")


class _Terminal:
    def __init__(self, as_json: bool) -> None:
        self._stream, self._as_json, self._in_a_line = MaskedStream(self._print), as_json, False
        self.texts: list[str] = []

    def text(self, piece: str) -> None:
        self._stream.write(piece)

    def end_text(self) -> None:
        self._stream.finish()
        if self._in_a_line:
            self._print("\n")

    def activity(self, line: str) -> None:
        if sys.stderr.isatty():
            click.secho(shortened(mask_known_keys(line), 160), err=True, dim=True)

    def notice(self, line: str) -> None:
        tell(line)

    def decide(self, details: str, question: str) -> bool | None:
        if is_unattended() or not sys.stderr.isatty():
            return None
        self.notice(f"\n{details}\n")
        try:
            return click.confirm(question, err=True)
        except click.Abort:
            click.echo(err=True)
            return None

    def _print(self, text: str) -> None:
        self._in_a_line = not text.endswith("\n")
        if self._as_json:
            self.texts.append(text)
        else:
            click.echo(inert(text), nl=False)


def drive(
    workspace: Workspace, options: Options, as_json: bool, start: Callable[[Runner], Outcome]
) -> None:
    end_on_signals()
    terminal = _Terminal(as_json)
    outcome = start(Runner(workspace, terminal, options))
    run, waiting_for = outcome.run_id[:12], mask_known_keys(outcome.waiting_for or "")
    if as_json:
        fields = msgspec.structs.asdict(outcome) | {"waiting_for": waiting_for or None}
        print_json(fields | {"output": "".join(terminal.texts)})
    if outcome.status == "waiting":
        note(f"{waiting_for}\n\nThe run {run} waits for your decision. Go on with:")
        note(f"  anymo resume {run} --approve   (or --deny)")
        sys.exit(1)
    if outcome.status != "completed":
        hint = f" Go on with `anymo resume {run}`." * outcome.can_resume
        raise click.ClickException(inert(" ".join(f"{outcome.error}{hint}".split())))
    used = outcome.input_tokens + outcome.output_tokens
    tokens = f", {used:,} tokens ({outcome.cached_tokens:,} cached)" * bool(used)
    if not as_json:
        note(f"Run {run} completed: {counted(outcome.tool_calls, 'tool call')}{tokens}.")


def tell(line: str) -> None:
    note(mask_known_keys(line))


def end_on_signals() -> None:
    """As on Ctrl-C, so that the run is left in order."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt
