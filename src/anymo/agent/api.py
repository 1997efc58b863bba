"""`anymo.Agent`: the built-in agent, for a Python program and for the commands."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from anymo.agent.callbacks import Approve, Program, called
from anymo.agent.instructions import text_in
from anymo.agent.models.failover import Connect
from anymo.agent.outcome import Outcome
from anymo.agent.owner import DEFAULT_STEPS, Options, Owner
from anymo.agent.runner import Runner
from anymo.agent.tool_calls.functions import functions_from
from anymo.errors import InputError
from anymo.isolation.findings import MergeReport
from anymo.log.events import Event
from anymo.workspace import Workspace

if TYPE_CHECKING:
    from anymo.agent.swarm import Swarm


class Agent:
    """Gives tasks to a model, with the workspace's memory and tools, and records all that happens.

    It holds nothing open, and threads may share one. A provider's failure or a limit comes back in
    the result. What a callback raises reaches the caller, as Ctrl-C does, and the run can then be
    resumed.

    Args:
        workspace: An open workspace.
        provider: The name of a profile from `anymo provider add`. By default, the first.
        tools: Your own typed functions, offered beside the built-in tools. Their docstrings tell
            the model what they do. An exception in one goes to the model as an error.
        approve: Called before each risky call, and before each call of your functions. It returns
            True, False, a reason to deny the call, or None to pause the run. Without it a risky
            call pauses the run, and your functions run unasked.
        instructions: Text, or a `Path` to read it from, that follows the project's AGENTS.md in
            each new run.
        allow: What needs no approval: tools' names, patterns such as "shell:pytest *", or "*".
        only: The only built-in and MCP tools to offer. By default, all.
        max_steps: The most replies of the model in one call of `run` or `resume`.
        max_tokens: The most tokens that requests and replies may use in one such call.
        on_event: Called with each `Event` of the run, once it is in the log.
        on_text: Called with each piece of the model's text as it arrives.

    Raises:
        InputError: A function cannot be a tool, a limit is below 1, or the file cannot be read.
        MissingExtraError: The `agent` extra is not installed.
    """

    _connect: Connect | None = None  # Replaces the HTTP connection to models.

    def __init__(
        self,
        workspace: Workspace,
        provider: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        approve: Approve | None = None,
        instructions: str | os.PathLike[str] | None = None,
        *,
        allow: Iterable[str] = (),
        only: Iterable[str] = (),
        max_steps: int = DEFAULT_STEPS,
        max_tokens: int | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> None:
        if not isinstance(provider, str | None):
            raise TypeError("provider is a profile's name. Give functions as tools=[...].")
        if approve is not None and not callable(approve):
            raise TypeError('approve is a function. To approve every call, give allow="*".')
        if max_steps < 1 or (max_tokens is not None and max_tokens < 1):
            raise InputError("max_steps and max_tokens are at least 1.")
        if isinstance(instructions, os.PathLike):
            instructions = text_in(Path(instructions))
        self._workspace = workspace
        self._owner: Owner = Program(approve, on_text)
        self._options = Options(
            provider=provider,
            max_steps=max_steps,
            max_tokens=max_tokens,
            tools=_as_tuple(only),
            functions=functions_from(tools or ()),
            asks_about_functions=approve is not None,
            instructions=instructions or "",
            allow=_as_tuple(allow),
            on_event=partial(called, on_event) if on_event else None,
        )

    def run(self, task: str) -> Outcome:
        """Start a run, and return when the model has answered, has failed or must wait.

        Args:
            task: What the model is to do.

        Raises:
            InputError: The task is empty, or `allow` or `only` has a name that no tool can have.
            NotFoundError: There is no such provider.
            RefusedError: The provider or the memory is not trusted.
        """
        return self._runner(self._options).run_task(task)

    def resume(
        self,
        run_id: str,
        message: str | None = None,
        *,
        approve: bool | None = None,
        reason: str = "",
    ) -> Outcome:
        """Go on with a run from where its log ends. It raises what `run` does.

        Args:
            run_id: The run's id, or its start.
            message: Your next turn. A completed run takes one too.
            approve: The answer to the call at which the run paused.
            reason: With `approve=False`, what the model is told.

        Raises:
            InputError: A message comes while a call waits unanswered, or the run has used a
                function that this agent lacks.
            ConflictError: Another process or thread is driving the run.
        """
        if not isinstance(approve, bool | None):
            raise TypeError("Here approve is True, False or None. A callback goes to Agent().")
        if reason and approve is not False:
            raise InputError("A reason goes with approve=False.")
        options = replace(self._options, answer=approve, reason=reason.strip())
        return self._runner(options).resume(run_id, message)

    def swarm(self, tasks: Iterable[str], *, parallel: int = 4, test: bool = False) -> MergeReport:
        """Give each task to a worker that can only stage changes, and merge what is harmless.

        Workers get no shell, no MCP server and none of your functions. `on_event` is called from
        their threads. The rest waits in `workspace.transaction(report.id)`.

        Args:
            tasks: Up to 10,000 tasks.
            parallel: The most workers at once, up to 64.
            test: Run the [test] command of runtimes.toml on each worker's change first.
        """
        return self._swarm(parallel, test).run(_as_tuple(tasks))

    def resume_swarm(self, id: str, *, parallel: int = 4, test: bool = False) -> MergeReport:
        """Go on with a swarm's workers that failed or were interrupted, as `swarm` does.

        Args:
            id: The id in the swarm's report, or its start.
            parallel: The most workers at once, up to 64.
            test: Run the [test] command of runtimes.toml on each worker's change first.
        """
        return self._swarm(parallel, test).resume(self._workspace.internals.staging(id))

    def _runner(self, options: Options) -> Runner:
        if _is_in_an_event_loop():
            raise InputError(
                "An Agent cannot work inside a running event loop. "
                "Use `await asyncio.to_thread(agent.run, task)`."
            )
        return Runner(self._workspace, self._owner, options, self._connect)

    def _swarm(self, parallel: int, test: bool) -> "Swarm":
        from anymo.agent.swarm import Swarm

        return Swarm(
            self._workspace,
            self._options,
            self._tell_of_a_swarm,
            parallel=parallel,
            test=test,
            connect=self._connect,
        )

    def _tell_of_a_swarm(self, line: str) -> None:
        self._owner.activity(line)


def _as_tuple(given: Iterable[str]) -> tuple[str, ...]:
    """A single text is one item. Split into characters, its `*` would allow every call."""
    return (given,) if isinstance(given, str) else tuple(given)


def _is_in_an_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
