"""The loop: settle the open calls, ask the model, and record what it says."""

from typing import Any

from anymo.agent.context_window import Window
from anymo.agent.journal import Journal
from anymo.agent.models.failover import Failover
from anymo.agent.models.messages import Reply, RequestFailed
from anymo.agent.owner import Options
from anymo.agent.recollection import Recollection
from anymo.agent.tool_calls.calls import Calls
from anymo.agent.tool_calls.toolbox import Toolbox
from anymo.agent.turn_learning import Learning
from anymo.context.tokens import count_tokens
from anymo.errors import LimitError, ProviderError
from anymo.log.runs.event_types import REASONED


def work_on_task(
    *,
    journal: Journal,
    calls: Calls,
    toolbox: Toolbox,
    window: Window,
    recollection: Recollection,
    learning: Learning,
    models: Failover,
    options: Options,
) -> None:
    """Run calls and ask the model in turn, until it answers or a limit is reached."""
    steps = 0
    tokens = 0
    recollection.with_the_prompt()
    learning.from_the_prompt()

    while True:
        while journal.open_calls:
            call = next(iter(journal.open_calls.values()))
            calls.settle(call)
            recollection.after(call)
            learning.after(call)
        if journal.task is None:
            raise LimitError("The run's task was forgotten, so it cannot go on.")
        if steps >= options.max_steps:
            raise LimitError(f"The run reached its limit of {options.max_steps:,} steps.")
        if options.max_tokens and tokens >= options.max_tokens:
            raise LimitError(f"The run reached its limit of {options.max_tokens:,} tokens.")
        reply = _ask(journal, toolbox, window, models)
        # Some servers report no use. The limit must hold with them too.
        used = reply.usage["input_tokens"] + reply.usage["output_tokens"]
        if not used:
            used = window.tokens + count_tokens(reply.text)
        tokens += used
        steps += 1
        events: list[tuple[str, Any]] = [("provider.responded", reply.usage)]
        if reply.reasoning:
            events.append((REASONED, reply.reasoning))
        if reply.text:
            events.append(("message", {"speaker": "assistant", "text": reply.text}))
        if reply.calls:
            journal.append(*events, *calls.events_for(reply.calls))
        elif reply.was_cut_short or not reply.text.strip():
            journal.append(*events)
            why = "cut its answer short" if reply.was_cut_short else "gave an empty answer"
            raise ProviderError(f"The provider {why}.")
        else:
            journal.append(*events, ("run.completed", {"summary": ""}))
            return


def _ask(journal: Journal, toolbox: Toolbox, window: Window, models: Failover) -> Reply:
    """Ask the model, and once more with a smaller window if the request was too long."""
    try:
        return models.ask(window.request(toolbox.offered()), journal)
    except RequestFailed as failure:
        if not (failure.overflowed and window.shrink()):
            raise
    return models.ask(window.request(toolbox.offered()), journal)
