"""Starts and resumes runs. One process drives a run at a time, and leaves no child behind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import msgspec

from anymo.agent.approvals import Approvals
from anymo.agent.calls import Calls
from anymo.agent.failover import Connect, Failover, over_http
from anymo.agent.journal import Journal
from anymo.agent.loop import work_on_task
from anymo.agent.owner import Options, Owner, Paused
from anymo.agent.plugin_hooks import PluginHooks
from anymo.agent.providers import Providers
from anymo.agent.servers import Servers
from anymo.agent.skill_runs import announce_steps, work_through_steps
from anymo.agent.toolbox import Toolbox
from anymo.agent.window import Window
from anymo.errors import AnymoError, ConflictError, InputError, KeychainError, StorageError
from anymo.log.replay import replay
from anymo.log.runs import Run
from anymo.safety.actor import require_person
from anymo.safety.processes import MAX_OUTPUT
from anymo.skills.skill import Step
from anymo.storage.lock import locked
from anymo.storage.sqlite import waiting_at_most
from anymo.tools.builtin import permissions_of
from anymo.tools.specs import SERVER_SEPARATOR
from anymo.workspace import Workspace

AGENT = "anymo"


class Outcome(msgspec.Struct, frozen=True):
    run_id: str
    status: str
    answer: str | None
    error: str | None
    waiting_for: str | None  # The exact command or diff.
    can_resume: bool
    requests: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int


class Runner:
    def __init__(
        self, workspace: Workspace, owner: Owner, options: Options, connect: Connect | None = None
    ) -> None:
        if options.yes or options.allow or options.answer is not None:
            require_person("approve a call")
        for tool in (*options.tools, *options.allow):
            permissions_of(tool)
        self._workspace, self._owner, self._options = workspace, owner, options
        self._connect, self._providers = connect, Providers(workspace)
        self._providers.protect_keys()

    def run_task(self, task: str) -> Outcome:
        if not task.strip():
            raise InputError("The task is empty.")
        models = self._models(self._options.provider)
        self._workspace.prefix()  # Fails now, before there is a run, if memory is not trusted.
        started = {"role": "task", "provider": self._options.provider, "tools": self._options.tools}
        plan = [f"Work on the task, in up to {self._options.max_steps:,} steps."]
        with self._driving(self._workspace.runs.start(task)) as journal:
            journal.append(*_opening(started, plan))
            return self._drive(journal, models)

    def run_skill(self, name: str, inputs: Mapping[str, str], *, is_test: bool = False) -> Outcome:
        file = self._workspace.internals.skills.get(name)
        if not (steps := file.parse().steps_with(inputs)):
            raise InputError(f"{file.name} has instructions for a model, and no steps to run.")
        task = f"{'Test' if is_test else 'Run'} the skill {file.name}"
        tools = [step.tool for step in steps]
        started = {
            "role": "skill",
            "sha256": file.version,
            "is_test": is_test,
            "tools": sorted({*tools}),
        }
        with self._driving(self._workspace.runs.start(task)) as journal:
            journal.append(*_opening(started, tools))
            return self._drive(journal, None, steps)

    def resume(self, run_id: str) -> Outcome:
        with self._driving(self._workspace.runs.get(run_id)) as journal:
            if journal.started.get("agent") != AGENT or journal.task is None:
                raise InputError(
                    f"The run {journal.run.id[:12]} was forgotten, or was not started by "
                    "`anymo run` or `anymo skill run`, so it cannot be resumed."
                )
            if replay(journal.events).status == "completed":
                self._owner.text(_answer(journal) or "")
                self._owner.end_text()
                return _outcome(journal)
            if not _outcome(journal).can_resume:
                raise InputError("That skill's run has no step left. Run the skill again.")
            provider = self._options.provider or journal.started.get("provider")
            models = self._models(provider) if journal.started.get("role") == "task" else None
            journal.append(("run.resumed", {}))
            return self._drive(journal, models)

    def _drive(
        self, journal: Journal, models: Failover | None, steps: Sequence[Step] = ()
    ) -> Outcome:
        hooks, waiting_for = PluginHooks(self._workspace, journal.run.id, self._owner), None
        try:
            self._work(journal, hooks, models, steps)
            self._workspace.internals.pending.clear(journal.run.id)
        except Paused as pause:
            waiting_for = str(pause)
        except (AnymoError, KeyboardInterrupt, BrokenPipeError) as error:
            journal.catch_up()
            state = replay(journal.events)
            if state.status == "waiting" and not isinstance(error, AnymoError):
                waiting_for = next(iter(state.pending_approvals.values()))
            elif state.status != "completed":
                reason = str(error) if isinstance(error, AnymoError) else "Interrupted."
                journal.append(("run.failed", {"error": reason}))
        outcome = _outcome(journal, waiting_for)
        hooks.fire("run.ended", status=outcome.status)
        return outcome

    def _work(
        self, journal: Journal, hooks: PluginHooks, models: Failover | None, steps: Sequence[Step]
    ) -> None:
        workspace, owner, parts = self._workspace, self._owner, self._workspace.internals
        only = self._options.tools or journal.started.get("tools") or ()
        page = min(models.context_window * 3 // 4, MAX_OUTPUT) if models else MAX_OUTPUT
        with closing(Servers(parts.registry, owner)) as servers:
            hooks.fire("run.started", task=journal.task)
            servers.start({tool.partition(SERVER_SEPARATOR)[0] for tool in only} or None)
            toolbox = Toolbox(workspace, journal, servers, only, page)
            approvals = Approvals(
                journal, parts.pending, owner, self._options, parts.trust.is_needed()
            )
            calls = Calls(journal, parts.pending, toolbox, approvals, hooks, owner)
            if models:
                for problem in parts.skills.approved().problems:
                    owner.notice(problem)
                with closing(models):
                    window = Window(workspace, journal, models.context_window)
                    work_on_task(journal, calls, toolbox, window, models, self._options)
            else:
                if steps:
                    journal.append(*announce_steps(calls, steps))
                work_through_steps(workspace, journal, calls, owner)

    def _models(self, name: str | None) -> Failover:
        first, *others = self._providers.order(name)
        endpoints = [self._providers.endpoint(first)]
        for other in others:
            try:
                endpoints.append(self._providers.endpoint(other))
            except (InputError, KeychainError) as error:
                self._owner.activity(f"No fallback on {other}: {error}")
        return Failover(endpoints, self._connect or over_http(), self._owner)

    @contextmanager
    def _driving(self, run: Run) -> Iterator[Journal]:
        path = self._workspace.internals.state.ensure("locks") / run.id
        with ExitStack() as held:
            try:
                with waiting_at_most(0.2):
                    held.enter_context(locked(path))
            except StorageError:
                raise ConflictError(f"Another process is driving the run {run.id[:12]}.") from None
            self._owner.activity(f"Run {run.id[:12]}")
            yield (journal := Journal(run, self._workspace.internals.log))
            if journal.events[-1].type == "run.completed":
                path.unlink(missing_ok=True)


def _opening(started: dict[str, Any], plan: list[str]) -> list[tuple[str, Any]]:
    return [("agent.started", {"agent": AGENT, **started}), ("plan.created", {"steps": plan})]


def _answer(journal: Journal) -> str | None:
    return journal.turns[-1].text if journal.turns else None


def _outcome(journal: Journal, waiting_for: str | None = None) -> Outcome:
    state, is_task = replay(journal.events), journal.started.get("role") == "task"
    has_steps = journal.open_calls or (journal.calls and state.status != "failed")
    replies = (e.payload for e in journal.events if e.type == "provider.responded" and e.payload)
    return Outcome(
        journal.run.id,
        state.status,
        _answer(journal) if state.status == "completed" else None,
        state.outcome if state.status == "failed" else None,
        waiting_for,
        state.status != "completed" and bool(journal.task and (is_task or has_steps)),
        *(state.requests, state.tool_calls, state.input_tokens, state.output_tokens),
        sum(reply.get("cached_tokens", 0) for reply in replies),
    )
