"""Shows an agent's run to the person at the terminal, and asks them for approvals."""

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
    """Implements the `Owner` protocol, through which a run reports and asks."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._stream = MaskedStream(self._print)
        self._line_is_open = False
        self.output_pieces: list[str] = []  # With --json, they are kept instead of printed.

    def text(self, piece: str) -> None:
        self._stream.write(piece)

    def end_text(self) -> None:
        self._stream.finish()
        if self._line_is_open:
            self._print("\n")

    def activity(self, line: str) -> None:
        if sys.stderr.isatty():
            click.secho(shortened(mask_known_keys(line), 160), err=True, dim=True)

    def notice(self, line: str) -> None:
        note_masked(line)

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
        self._line_is_open = not text.endswith("\n")
        if self._as_json:
            self.output_pieces.append(text)
        else:
            click.echo(inert(text), nl=False)


def run_in_terminal(
    workspace: Workspace, options: Options, as_json: bool, start: Callable[[Runner], Outcome]
) -> None:
    """Show the run that `start` begins or resumes, and exit 1 unless it completes."""
    end_on_signals()
    terminal = _Terminal(as_json)
    outcome = start(Runner(workspace, terminal, options))
    waiting_for = mask_known_keys(outcome.waiting_for or "")
    if as_json:
        fields = msgspec.structs.asdict(outcome)
        fields["waiting_for"] = waiting_for or None
        fields["output"] = "".join(terminal.output_pieces)
        print_json(fields)

    short_id = outcome.run_id[:12]
    if outcome.status == "waiting":
        note(f"{waiting_for}\n\nThe run {short_id} waits for your decision. Go on with:")
        note(f"  anymo resume {short_id} --approve   (or --deny)")
        sys.exit(1)
    if outcome.status != "completed":
        message = str(outcome.error)
        if outcome.can_resume:
            message += f" Go on with `anymo resume {short_id}`."
        raise click.ClickException(inert(" ".join(message.split())))
    if not as_json:
        note(f"Run {short_id} completed: {_usage(outcome)}.")


def _usage(outcome: Outcome) -> str:
    calls = counted(outcome.tool_calls, "tool call")
    tokens = outcome.input_tokens + outcome.output_tokens
    if not tokens:
        return calls
    return f"{calls}, {tokens:,} tokens ({outcome.cached_tokens:,} cached)"


def note_masked(line: str) -> None:
    """Print a remark on stderr, with every key that this process knows masked."""
    note(mask_known_keys(line))


def end_on_signals() -> None:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that a run is left in a state that can resume."""
    numbers = [signal.SIGTERM]
    if hasattr(signal, "SIGHUP"):  # Windows has none.
        numbers.append(signal.SIGHUP)
    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:  # What nohup ignores stays ignored.
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt
