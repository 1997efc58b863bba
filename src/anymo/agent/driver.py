"""Works on a locked run until it answers, fails or must wait, and then ends its MCP servers."""

from collections.abc import Sequence
from contextlib import closing

from anymo.agent.context_window import Window
from anymo.agent.holding import HeldRun
from anymo.agent.journal import Journal
from anymo.agent.loop import work_on_task
from anymo.agent.models.failover import Failover
from anymo.agent.outcome import Interrupted, Outcome, Transcript, outcome_of
from anymo.agent.owner import Options, Paused
from anymo.agent.recollection import Recollection
from anymo.agent.skill_runs import announce_steps, work_through_steps
from anymo.agent.tool_calls.approvals import Approvals
from anymo.agent.tool_calls.calls import Calls
from anymo.agent.tool_calls.mcp_servers import Servers
from anymo.agent.tool_calls.plugin_hooks import PluginHooks
from anymo.agent.tool_calls.toolbox import Toolbox
from anymo.agent.turn_learning import Learning
from anymo.errors import AnymoError
from anymo.isolation.overlay import Overlay
from anymo.safety.callbacks import CallbackFailed
from anymo.safety.processes import MAX_OUTPUT
from anymo.skills.skill import Step
from anymo.tools.builtin import BUILT_IN
from anymo.tools.specs import server_of
from anymo.workspace import Workspace

# A shell or an MCP server's tool could bypass the overlay, and write to the workspace itself.
WORKER_TOOLS = tuple(name for name in BUILT_IN if name not in ("shell", "find_tools"))


class Driver:
    """Does one stretch of a run's work: its task if `models` is given, else its skill's steps."""

    def __init__(
        self,
        workspace: Workspace,
        held: HeldRun,
        owner: Transcript,
        options: Options,
        *,
        models: Failover | None = None,
        steps: Sequence[Step] = (),
        overlay: Overlay | None = None,
    ) -> None:
        self._workspace = workspace
        self._held = held
        self._journal = held.journal
        self._owner = owner
        self._options = options
        self._models = models
        self._steps = steps
        self._overlay = overlay
        self._hooks = PluginHooks(workspace, held.journal.run.id, owner)

    def drive(self, *, first_new_seq: int) -> Outcome:
        """Return the outcome. Ctrl-C and a callback's error are raised, once they are recorded.

        `on_event` is told of the events from `first_new_seq` on.
        """
        try:
            self._journal.report_to(self._options.on_event, first_new_seq)
            return self._outcome_of_work()
        except BrokenPipeError:
            return self._stopped("Interrupted.")
        except KeyboardInterrupt:
            raise Interrupted(self._stopped("Interrupted.")) from None
        except CallbackFailed as failure:
            self._stopped(f"A callback raised {type(failure.error).__name__}.")
            callers_error = failure.error
        raise callers_error  # Outside the handler, so that its traceback does not show the wrapper.

    def _outcome_of_work(self) -> Outcome:
        try:
            self._work()
        except Paused as pause:
            return self._ended(waiting_for=str(pause))
        except AnymoError as error:
            return self._failed(str(error))
        self._workspace.internals.pending.clear(self._journal.run.id)
        return self._ended()

    def _stopped(self, reason: str) -> Outcome:
        # Read anew, since the exception may have come while an event was half applied.
        self._journal = Journal(self._journal.run, self._workspace.internals.log)
        self._held.journal = self._journal
        self._held.window = None
        state = self._journal.state
        if state.status == "waiting":
            return self._ended(waiting_for=next(iter(state.pending_approvals.values())))
        if state.status == "failed":
            return self._ended()
        return self._failed(reason)

    def _failed(self, reason: str) -> Outcome:
        self._held.window = None  # It may be half built.
        self._journal.catch_up()
        if self._journal.state.status != "completed":
            self._journal.append(("run.failed", {"error": reason}))
        return self._ended()

    def _ended(self, waiting_for: str = "") -> Outcome:
        outcome = outcome_of(self._journal, self._owner.output, waiting_for)
        self._hooks.fire("run.ended", status=outcome.status)
        return outcome

    def _work(self) -> None:
        journal = self._journal
        only_tools = self._options.tools or journal.started.get("tools") or ()
        if self._overlay:
            only_tools = WORKER_TOOLS
        with closing(Servers(self._workspace.internals.registry, self._owner)) as servers:
            self._hooks.fire("run.started", task=journal.task)
            if not self._overlay:
                servers.start(set(map(server_of, only_tools)) if only_tools else None)
            toolbox = self._toolbox(servers, only_tools)
            calls = self._calls(toolbox)
            if self._models:
                with closing(self._models):
                    self._work_on_task(self._models, toolbox, calls)
            else:
                if self._steps:
                    journal.append(*announce_steps(calls, self._steps))
                work_through_steps(self._workspace, journal, calls, self._owner)

    def _work_on_task(self, models: Failover, toolbox: Toolbox, calls: Calls) -> None:
        workspace = self._workspace
        journal = self._journal
        for problem in workspace.internals.skills.approved().problems:
            self._owner.notice(problem)
        for tool in sorted(journal.used_tools):
            if not toolbox.has(tool):
                self._owner.notice(f"The run goes on without {tool}, which it has used before.")
        size = models.context_window
        recollection = Recollection(workspace, journal, size)
        window = self._held.window
        if window and window.full_size == size:
            window.check_memory()
        else:
            window = Window(workspace, journal, recollection, size)
            self._held.window = window
        can_propose = toolbox.has("propose_memory")
        work_on_task(
            journal=journal,
            calls=calls,
            toolbox=toolbox,
            window=window,
            recollection=recollection,
            learning=Learning(workspace, journal, self._owner, can_propose=can_propose),
            models=models,
            options=self._options,
        )

    def _toolbox(self, servers: Servers, only_tools: Sequence[str]) -> Toolbox:
        page_size = MAX_OUTPUT
        if self._models:
            page_size = min(self._models.context_window * 3 // 4, MAX_OUTPUT)
        return Toolbox(
            workspace=self._workspace,
            journal=self._journal,
            servers=servers,
            only=only_tools,
            page_size=page_size,
            overlay=self._overlay,
            functions=() if self._overlay else self._options.functions,
            asks_about_functions=self._options.asks_about_functions,
        )

    def _calls(self, toolbox: Toolbox) -> Calls:
        internals = self._workspace.internals
        approvals = Approvals(
            journal=self._journal,
            unredacted=internals.pending,
            owner=self._owner,
            options=self._options,
            is_cloned=internals.trust.is_needed(),
        )
        return Calls(
            journal=self._journal,
            unredacted=internals.pending,
            toolbox=toolbox,
            approvals=approvals,
            hooks=self._hooks,
            owner=self._owner,
        )
