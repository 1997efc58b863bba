"""Talks with the built-in agent at the terminal. Each line that is typed is a turn of one run."""

from functools import partial

import click

from anymo.agent.api import Agent
from anymo.agent.outcome import Outcome
from anymo.cli.line_editing import typed_line
from anymo.cli.output import error_line, note
from anymo.cli.terminal import outcome_of, usage_of, was_told_to_end
from anymo.errors import AnymoError
from anymo.workspace import Workspace

_WORDS_TO_LEAVE = ("exit", "quit", "/exit", "/quit")


class Conversation:
    """Takes turns until the person leaves. It goes on with the run of `outcome`, if given."""

    def __init__(self, agent: Agent, outcome: Outcome | None = None) -> None:
        self._agent = agent
        self._outcome = outcome

    def hold(self) -> None:
        """Ask for messages and show the replies, and at the end say how to come back."""
        note("Ctrl-C stops a turn, and Ctrl-D leaves.")
        self._say_how_it_stands()
        while not was_told_to_end():
            message = self._next_message()
            if message is None:
                break
            self._take_a_turn(message)
        if was_told_to_end():
            raise KeyboardInterrupt
        if self._outcome:
            short_id = self._outcome.run_id[:12]
            note(
                f"Run {short_id}: {usage_of(self._outcome)}. Go on with `anymo resume {short_id}`."
            )

    def _next_message(self) -> str | None:
        """None is to leave. So is Ctrl-C twice, where once only drops the line."""
        for _ in range(2):
            try:
                typed = typed_line("> ").strip()
            except EOFError:
                click.echo(err=True)
                return None
            except KeyboardInterrupt:
                if was_told_to_end():
                    raise
                click.echo(err=True)
            else:
                return None if typed.lower() in _WORDS_TO_LEAVE else typed
        return None

    def _take_a_turn(self, message: str) -> None:
        last = self._outcome
        if not (message or (last and last.can_resume)):
            return
        if last is None:
            turn = partial(self._agent.run, message)
        elif message and last.status == "waiting":
            turn = partial(self._agent.resume, last.run_id, message, approve=False)
        else:
            turn = partial(self._agent.resume, last.run_id, message or None)
        try:
            self._outcome = outcome_of(turn)
        except KeyboardInterrupt:
            note("Interrupted.")
        except AnymoError as error:
            note(f"Error: {error_line(error)}")
        else:
            self._say_how_it_stands()

    def _say_how_it_stands(self) -> None:
        if self._outcome is None:
            return
        if self._outcome.status == "waiting":
            note("A call waits. Enter asks again, and a message refuses it.")
        elif self._outcome.status != "completed":
            note(f"{self._outcome.error} Enter goes on, or type a message.")


def began_as_a_conversation(workspace: Workspace, run_id: str) -> bool:
    """Tell whether `anymo run` started this run at a terminal, with no task."""
    full_id = workspace.runs.get(run_id).id
    started = next(workspace.internals.log.read(full_id, types=["agent.started"]), None)
    fields = started.payload if started else None
    return isinstance(fields, dict) and bool(fields.get("is_a_conversation"))
