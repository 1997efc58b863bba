"""Starts and resumes runs. One process drives a run at a time, and leaves no child behind."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from anymo.agent.context_window import Window
from anymo.agent.handoff import handoff_event, handoff_pack
from anymo.agent.journal import AGENT, Journal
from anymo.agent.loop import work_on_task
from anymo.agent.models.failover import Connect, Failover, failover_for
from anymo.agent.models.providers import Providers
from anymo.agent.owner import Options, Owner, Paused
from anymo.agent.recollection import Recollection
from anymo.agent.skill_runs import announce_steps, work_through_steps
from anymo.agent.tool_calls.approvals import Approvals
from anymo.agent.tool_calls.calls import Calls
from anymo.agent.tool_calls.mcp_servers import Servers
from anymo.agent.tool_calls.plugin_hooks import PluginHooks
from anymo.agent.tool_calls.toolbox import Toolbox
from anymo.context.packs import DEFAULT_BUDGET
from anymo.errors import AnymoError, ConflictError, InputError, StorageError
from anymo.isolation.overlay import Overlay
from anymo.log.runs.api import Run
from anymo.log.runs.replay import replay
from anymo.safety.actor import require_person
from anymo.safety.processes import MAX_OUTPUT
from anymo.skills.skill import Step
from anymo.storage.lock import locked
from anymo.storage.sqlite import waiting_at_most
from anymo.tools.builtin import BUILT_IN, permissions_of
from anymo.tools.specs import server_of
from anymo.workspace import Workspace

# A shell, or a server's tool, could write round the overlay.
_WORKER_TOOLS = tuple(name for name in BUILT_IN if name not in ("shell", "find_tools"))


class Outcome(msgspec.Struct, frozen=True):
    """How a run stands when `run` or `resume` returns, and what it has used so far."""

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
    """Drives tasks and skills for one owner. `connect` replaces the HTTP connection to models."""

    def __init__(
        self, workspace: Workspace, owner: Owner, options: Options, connect: Connect | None = None
    ) -> None:
        if options.yes or options.allow or options.answer is not None:
            require_person("approve a call")
        for tool in (*options.tools, *options.allow):
            permissions_of(tool)  # Raises for a name that no tool can have.
        self._workspace = workspace
        self._owner = owner
        self._options = options
        self._connect = connect
        self._providers = Providers(workspace)
        self._providers.protect_keys()

    def check(self, tasks: Sequence[str]) -> Failover:
        """Return the models to ask, or raise before a run is started that could not succeed."""
        if not all(task.strip() for task in tasks):
            raise InputError("The task is empty.")
        models = self._models(self._options.provider)
        self._workspace.prefix()  # Raises if the memory is not trusted.
        return models

    def run_task(self, task: str) -> Outcome:
        """Start a run, and let the model work until it answers, fails or must wait."""
        models = self.check([task])
        with self._driving(self._workspace.runs.start(task)) as journal:
            journal.append(*self._task_opening(tools=self._options.tools))
            return self._drive(journal, models)

    def add_worker(self, task: str, transaction: str, name: str) -> Run:
        """Log the start of a swarm worker's run, which `resume` drives with its overlay."""
        window = self._models(self._options.provider).context_window
        pack = handoff_pack(self._workspace, task, min(window // 8, DEFAULT_BUDGET))
        opening = self._task_opening(tools=_WORKER_TOOLS, transaction=transaction, worker=name)
        run = self._workspace.runs.start(task)
        run.append_batch([*opening, handoff_event(pack)])
        return run

    def run_skill(self, name: str, inputs: Mapping[str, str], *, is_test: bool = False) -> Outcome:
        """Run a saved skill's steps without a model. A test also records if it passed."""
        file = self._workspace.internals.skills.get(name)
        steps = file.parse().steps_with(inputs)
        if not steps:
            raise InputError(f"{file.name} has instructions for a model, and no steps to run.")
        task = f"{'Test' if is_test else 'Run'} the skill {file.name}"
        tools = [step.tool for step in steps]
        started = {
            "role": "skill",
            "sha256": file.version,
            "is_test": is_test,
            "tools": sorted(set(tools)),
        }
        with self._driving(self._workspace.runs.start(task)) as journal:
            journal.append(*_opening(started, tools))
            return self._drive(journal, models=None, steps=steps)

    def resume(self, run_id: str, overlay: Overlay | None = None) -> Outcome:
        """Go on with a run from where its log ends. A swarm's worker needs its `overlay`."""
        with self._driving(self._workspace.runs.get(run_id)) as journal:
            if journal.started.get("agent") != AGENT or journal.task is None:
                raise InputError(
                    f"The run {journal.run.id[:12]} was forgotten, or was not started by "
                    "`anymo run` or `anymo skill run`, so it cannot be resumed."
                )
            swarm = journal.started.get("transaction")
            if swarm and not overlay:
                raise InputError(
                    f"That is a swarm's worker. Use `anymo swarm resume {swarm[:12]}`."
                )
            if replay(journal.events).status == "completed":
                self._owner.text(_answer(journal) or "")
                self._owner.end_text()
                return _outcome(journal)
            if not _outcome(journal).can_resume:
                raise InputError("That skill's run has no step left. Run the skill again.")
            provider = self._options.provider or journal.started.get("provider")
            models = self._models(provider) if journal.is_task else None
            is_new_worker = journal.events[-1].type == "handoff.created"
            if not is_new_worker:
                journal.append(("run.resumed", {}))
            return self._drive(journal, models, overlay=overlay)

    def _task_opening(self, **fields: Any) -> list[tuple[str, Any]]:
        plan = [f"Work on the task, in up to {self._options.max_steps:,} steps."]
        return _opening({"role": "task", "provider": self._options.provider, **fields}, plan)

    def _drive(
        self,
        journal: Journal,
        models: Failover | None,
        steps: Sequence[Step] = (),
        overlay: Overlay | None = None,
    ) -> Outcome:
        """Work on the run, and turn a pause or a failure into its outcome."""
        hooks = PluginHooks(self._workspace, journal.run.id, self._owner)
        waiting_for = None
        try:
            self._work(journal, hooks, models, steps, overlay)
            self._workspace.internals.pending.clear(journal.run.id)
        except Paused as pause:
            waiting_for = str(pause)
        except (AnymoError, KeyboardInterrupt, BrokenPipeError) as error:
            journal.catch_up()
            state = replay(journal.events)
            was_interrupted = not isinstance(error, AnymoError)
            if state.status == "waiting" and was_interrupted:
                waiting_for = next(iter(state.pending_approvals.values()))
            elif state.status != "completed":
                reason = "Interrupted." if was_interrupted else str(error)
                journal.append(("run.failed", {"error": reason}))
        outcome = _outcome(journal, waiting_for)
        hooks.fire("run.ended", status=outcome.status)
        return outcome

    def _work(
        self,
        journal: Journal,
        hooks: PluginHooks,
        models: Failover | None,
        steps: Sequence[Step],
        overlay: Overlay | None,
    ) -> None:
        workspace = self._workspace
        only_tools = self._options.tools or journal.started.get("tools") or ()
        if overlay:
            only_tools = _WORKER_TOOLS
        page_size = min(models.context_window * 3 // 4, MAX_OUTPUT) if models else MAX_OUTPUT
        with closing(Servers(workspace.internals.registry, self._owner)) as servers:
            hooks.fire("run.started", task=journal.task)
            if not overlay:
                servers.start(set(map(server_of, only_tools)) or None)
            toolbox = Toolbox(
                workspace=workspace,
                journal=journal,
                servers=servers,
                only=only_tools,
                page_size=page_size,
                overlay=overlay,
            )
            calls = self._calls(journal, toolbox, hooks)
            if models:
                for problem in workspace.internals.skills.approved().problems:
                    self._owner.notice(problem)
                recollection = Recollection(workspace, journal, models.context_window)
                with closing(models):
                    work_on_task(
                        journal=journal,
                        calls=calls,
                        toolbox=toolbox,
                        window=Window(workspace, journal, recollection, models.context_window),
                        recollection=recollection,
                        models=models,
                        options=self._options,
                    )
            else:
                if steps:
                    journal.append(*announce_steps(calls, steps))
                work_through_steps(workspace, journal, calls, self._owner)

    def _calls(self, journal: Journal, toolbox: Toolbox, hooks: PluginHooks) -> Calls:
        internals = self._workspace.internals
        approvals = Approvals(
            journal=journal,
            unredacted=internals.pending,
            owner=self._owner,
            options=self._options,
            is_cloned=internals.trust.is_needed(),
        )
        return Calls(
            journal=journal,
            unredacted=internals.pending,
            toolbox=toolbox,
            approvals=approvals,
            hooks=hooks,
            owner=self._owner,
        )

    def _models(self, name: str | None) -> Failover:
        return failover_for(self._providers, name, self._owner, self._connect)

    @contextmanager
    def _driving(self, run: Run) -> Iterator[Journal]:
        with sole_driver(self._workspace, run.id) as lock:
            self._owner.activity(f"Run {run.id[:12]}")
            journal = Journal(run, self._workspace.internals.log)
            yield journal
            is_completed = journal.events[-1].type == "run.completed"
            if is_completed and os.name != "nt":
                lock.unlink(missing_ok=True)
        if is_completed and os.name == "nt":  # There, a file that anyone holds cannot be deleted.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def sole_driver(workspace: Workspace, run_id: str) -> Iterator[Path]:
    """Hold a run's lock and yield its path, or raise ConflictError if another has it."""
    path = workspace.internals.state.ensure("locks") / run_id
    with ExitStack() as held:
        try:
            with waiting_at_most(0.2):
                held.enter_context(locked(path))
        except StorageError:
            raise ConflictError(f"Another process is driving the run {run_id[:12]}.") from None
        yield path


def _opening(started: dict[str, Any], plan: list[str]) -> list[tuple[str, Any]]:
    return [("agent.started", {"agent": AGENT, **started}), ("plan.created", {"steps": plan})]


def _answer(journal: Journal) -> str | None:
    return journal.turns[-1].text if journal.turns else None


def _outcome(journal: Journal, waiting_for: str | None = None) -> Outcome:
    state = replay(journal.events)
    is_completed = state.status == "completed"
    has_steps_left = journal.open_calls or (journal.calls and state.status != "failed")
    has_work_left = bool(journal.task and (journal.is_task or has_steps_left))
    cached_tokens = 0
    for event in journal.events:
        if event.type == "provider.responded" and event.payload:
            cached_tokens += event.payload.get("cached_tokens", 0)
    return Outcome(
        run_id=journal.run.id,
        status=state.status,
        answer=_answer(journal) if is_completed else None,
        error=state.outcome if state.status == "failed" else None,
        waiting_for=waiting_for,
        can_resume=has_work_left and not is_completed,
        requests=state.requests,
        tool_calls=state.tool_calls,
        input_tokens=state.input_tokens,
        output_tokens=state.output_tokens,
        cached_tokens=cached_tokens,
    )
