"""Shows an agent's run to the person at the terminal, and asks them for approvals."""

import re
import signal
import sys
from collections.abc import Callable
from typing import Any

import click
from msgspec.structs import replace

from anymo.agent.api import Agent
from anymo.agent.outcome import Interrupted, Outcome
from anymo.agent.owner import AskedCall, Decision
from anymo.agent.tool_calls.allowances import EVERYTHING, the_like_of
from anymo.cli.line_editing import typed_line
from anymo.cli.options import is_unattended
from anymo.cli.output import counted, inert, note, print_json, shortened
from anymo.safety.known_keys import mask_known_keys
from anymo.workspace import Workspace

allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="TOOL",
    help='Approve this tool\'s calls, or commands as in "shell:pytest *". Can be repeated.',
)
approve_all_option = click.option("-y", "--yes", is_flag=True, help="Approve every call.")

_AGREEMENT = r"(?:y+|yes|yeah|yep|ok|okay|sure)\b"
_was_told_to_end = False


class Terminal:
    """Implements the `Owner` protocol, through which a run reports and asks."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._line_is_open = False
        self._announced = ""

    def text(self, piece: str) -> None:
        """Print the piece, unless the result is to be JSON."""
        if not self._as_json:
            self._line_is_open = not piece.endswith("\n")
            click.echo(inert(piece), nl=False)

    def end_text(self) -> None:
        """Finish the line."""
        if self._line_is_open:
            self.text("\n")

    def activity(self, line: str) -> None:
        """Show a dim line, if stderr is a terminal. The run's own is shown in one turn alone."""
        if sys.stderr.isatty() and line != self._announced:
            self._announced = self._announced or line
            click.secho(shortened(mask_known_keys(line), 160), err=True, dim=True)

    def notice(self, line: str) -> None:
        """Print the line on stderr."""
        note_masked(line)

    def decide(self, details: str, call: AskedCall) -> bool | Decision | None:
        """Ask at the terminal, if there is one. Ctrl-C and Ctrl-D leave the question open."""
        if is_unattended() or not sys.stderr.isatty():
            return None
        like = "" if call.is_a_repeat else the_like_of(call.tool, call.arguments)
        self.notice(f"\n{details}\n")
        if like:
            self.notice(f"Type a to allow `{shortened(like, 200)}` for the rest of this run.")
        self.notice("Type a few words to refuse, and tell the model why.")
        question = "Run it again?" if call.is_a_repeat else f"Allow this {inert(call.tool)}?"
        while True:
            try:
                typed = typed_line(f"{question} [y/N]: ")
            except (KeyboardInterrupt, EOFError):
                click.echo(err=True)
                return None
            decision = _decision_in(typed.strip(), like)
            if decision:
                return decision


class AgentAtTerminal(Agent):
    """An `Agent` that shows its work at the terminal, and asks there."""

    def __init__(
        self,
        workspace: Workspace,
        as_json: bool,
        *,
        allow: tuple[str, ...] = (),
        yes: bool = False,
        **choices: Any,
    ) -> None:
        super().__init__(workspace, allow=(*allow, EVERYTHING) if yes else allow, **choices)
        self._owner = Terminal(as_json)
        end_on_signals()

    def begin_a_conversation(self) -> None:
        """Raise now what would stop the first turn, and mark the run to come as a conversation."""
        self._options = replace(self._options, is_a_conversation=True)
        self._runner(self._options).check([])

    def _tell_of_a_swarm(self, line: str) -> None:
        note_masked(line)


def _decision_in(typed: str, like: str) -> Decision | None:
    """None is to ask again: one stray letter is a slip, and "yes, but" is no refusal."""
    word = typed.lower().rstrip(".!")
    if word in ("y", "yes"):
        return Decision(granted=True)
    if word in ("a", "always"):
        return Decision(granted=True, allows=like) if like else None
    if word in ("", "n", "no"):
        return Decision(granted=False)
    if len(word) == 1 or re.match(_AGREEMENT, word):
        return None
    return Decision(granted=False, reason=typed)


def outcome_of(work: Callable[[], Outcome]) -> Outcome:
    """Return how a run stands after the work, even if Ctrl-C has stopped it."""
    try:
        return work()
    except Interrupted as interruption:
        return interruption.outcome


def report(work: Callable[[], Outcome], as_json: bool) -> None:
    """Do the work and say how the run stands, and exit 1 unless it is completed."""
    outcome = outcome_of(work)
    if as_json:
        print_json(outcome.to_dict())

    short_id = outcome.run_id[:12]
    if outcome.status == "waiting":
        note(f"{outcome.waiting_for}\n\nThe run {short_id} waits for your decision. Go on with:")
        note(f"  anymo resume {short_id} --approve   (or --deny, with --reason TEXT)")
        sys.exit(1)
    if outcome.status != "completed":
        message = str(outcome.error)
        if outcome.can_resume:
            message += f" Go on with `anymo resume {short_id}`."
        raise click.ClickException(inert(" ".join(message.split())))
    if not as_json:
        note(f"Run {short_id} completed: {usage_of(outcome)}.")


def usage_of(outcome: Outcome) -> str:
    """Say how many calls and tokens a run has used."""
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


def was_told_to_end() -> bool:
    """Tell whether an interruption was one of those signals, and so is for the whole process."""
    return _was_told_to_end


def _interrupt(*_: object) -> None:
    global _was_told_to_end
    _was_told_to_end = True
    raise KeyboardInterrupt
