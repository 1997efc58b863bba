"""Starts and resumes runs. It refuses what could not succeed before it records anything."""

from collections.abc import Mapping, Sequence
from typing import Any

from anymo.agent.driver import WORKER_TOOLS, Driver
from anymo.agent.handoff import handoff_event, handoff_pack
from anymo.agent.holding import holding
from anymo.agent.instructions import instruction_events
from anymo.agent.journal import AGENT, Journal
from anymo.agent.models.failover import Connect, Failover, failover_for
from anymo.agent.models.providers import Providers
from anymo.agent.outcome import Outcome, Transcript, outcome_of
from anymo.agent.owner import Options, Owner
from anymo.agent.tool_calls.allowances import check_allowance
from anymo.agent.turns import message_events, speaker
from anymo.context.packs import DEFAULT_BUDGET
from anymo.errors import InputError
from anymo.isolation.overlay import Overlay
from anymo.log.runs.api import Run
from anymo.safety.actor import require_person
from anymo.tools.builtin import permissions_of
from anymo.workspace import Workspace

Events = list[tuple[str, Any]]


class Runner:
    """Drives tasks and skills for one owner. `connect` replaces the HTTP connection to models."""

    def __init__(
        self, workspace: Workspace, owner: Owner, options: Options, connect: Connect | None = None
    ) -> None:
        if options.yes or options.allow or options.answer is not None:
            require_person("approve a call")
        self._functions = {function.spec.name for function in options.functions}
        for tool in options.tools:
            if tool not in self._functions:
                permissions_of(tool)  # Raises for a name that no tool can have.
        for allowance in options.allow:
            if allowance not in self._functions:
                check_allowance(allowance)
        self._workspace = workspace
        self._owner = owner
        self._options = options
        self._connect = connect
        self._providers = Providers(workspace)
        self._providers.protect_keys()
        self._workers_instructions: Events | None = None

    def check(self, tasks: Sequence[str], owner: Owner | None = None) -> Failover:
        """Return the models to ask, or raise before a run is started that could not succeed."""
        if not all(task.strip() for task in tasks):
            raise InputError("The task is empty.")
        models = self._models(self._options.provider, owner or self._owner)
        self._workspace.prefix()  # Raises if the memory is not trusted.
        return models

    def run_task(self, task: str) -> Outcome:
        """Start a run, and let the model work until it answers, fails or must wait."""
        owner = Transcript(self._owner)
        models = self.check([task], owner)
        opening = self._task_opening(
            tools=self._options.tools,
            speaker=speaker(),
            is_a_conversation=self._options.is_a_conversation,
        )
        opening += self._instructions(models)
        with holding(self._workspace, self._workspace.runs.start(task)) as held:
            self._announce(held.journal)
            held.journal.append(*opening)
            driver = Driver(self._workspace, held, owner, self._options, models=models)
            return driver.drive(first_new_seq=0)

    def add_worker(self, task: str, transaction: str, name: str) -> Run:
        """Log the start of a swarm worker's run, which `resume` drives with its overlay."""
        models = self._models(self._options.provider, self._owner)
        if self._workers_instructions is None:
            self._workers_instructions = self._instructions(models)
        pack = handoff_pack(self._workspace, task, min(models.context_window // 8, DEFAULT_BUDGET))
        opening = self._task_opening(tools=WORKER_TOOLS, transaction=transaction, worker=name)
        run = self._workspace.runs.start(task)
        run.append_batch([*opening, *self._workers_instructions, handoff_event(pack)])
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
        owner = Transcript(self._owner)
        with holding(self._workspace, self._workspace.runs.start(task)) as held:
            self._announce(held.journal)
            held.journal.append(*_opening(started, tools))
            driver = Driver(self._workspace, held, owner, self._options, steps=steps)
            return driver.drive(first_new_seq=0)

    def resume(
        self, run_id: str, message: str | None = None, *, overlay: Overlay | None = None
    ) -> Outcome:
        """Go on with a run from where its log ends. A swarm's worker needs its `overlay`."""
        owner = Transcript(self._owner)
        with holding(self._workspace, self._workspace.runs.get(run_id)) as held:
            journal = held.journal
            self._announce(journal)
            self._require_resumable(journal, has_an_overlay=bool(overlay))
            if message is None and journal.state.status == "completed":
                owner.text(journal.last_reply or "")
                owner.end_text()
                return outcome_of(journal, owner.output)
            events = self._events_to_resume(journal, message)
            provider = self._options.provider or journal.started.get("provider")
            models = self._models(provider, owner) if journal.is_task else None
            first_new_seq = len(journal.events)
            if events:
                journal.append(*events)
            driver = Driver(
                self._workspace, held, owner, self._options, models=models, overlay=overlay
            )
            return driver.drive(first_new_seq=first_new_seq)

    def _require_resumable(self, journal: Journal, *, has_an_overlay: bool) -> None:
        short_id = journal.run.id[:12]
        if journal.started.get("agent") != AGENT or journal.task is None:
            raise InputError(
                f"The run {short_id} was forgotten, or was not started by "
                "`anymo run` or `anymo skill run`, so it cannot be resumed."
            )
        swarm = journal.started.get("transaction")
        if swarm and not has_an_overlay:
            raise InputError(f"That is a swarm's worker. Use `anymo swarm resume {swarm[:12]}`.")
        if self._options.reason and not journal.state.pending_approvals:
            raise InputError(
                f"No call of the run {short_id} waits, so none can be denied. "
                "Give the reason as a message instead."
            )

    def _events_to_resume(self, journal: Journal, message: str | None) -> Events:
        """The events with which a run goes on. They are appended together, or not at all."""
        missing = journal.used_functions - self._functions
        if missing:
            raise InputError(
                f"The run {journal.run.id[:12]} has used the tool {', '.join(sorted(missing))} "
                "of a Python program. Resume it with an `Agent` that has that in its `tools`."
            )
        if message is not None:
            is_answered = self._options.answer is not None
            return [("run.resumed", {}), *message_events(journal, message, is_answered=is_answered)]
        if not journal.has_work_left:
            raise InputError("That skill's run has no step left. Run the skill again.")
        is_new_worker = journal.events[-1].type == "handoff.created"
        return [] if is_new_worker else [("run.resumed", {})]

    def _announce(self, journal: Journal) -> None:
        self._owner.activity(f"Run {journal.run.id[:12]}")

    def _instructions(self, models: Failover) -> Events:
        return instruction_events(
            self._workspace, self._options.instructions, models.context_window, self._owner.notice
        )

    def _task_opening(self, **fields: Any) -> Events:
        plan = [f"Work on the task, in up to {self._options.max_steps:,} steps."]
        return _opening({"role": "task", "provider": self._options.provider, **fields}, plan)

    def _models(self, name: str | None, owner: Owner) -> Failover:
        return failover_for(self._providers, name, owner, self._connect)


def _opening(started: dict[str, Any], plan: list[str]) -> Events:
    return [("agent.started", {"agent": AGENT, **started}), ("plan.created", {"steps": plan})]
