"""When each client's hooks last ran and what they gave, as far as the log shows it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from anymo.config import HookSettings
from anymo.context.recall.given import GIVEN, delivery_in
from anymo.doctor.findings import Activity, Finding
from anymo.integrations.coding_agents.clients import NAMES, adapter_for
from anymo.internals import Internals
from anymo.log.events import Event, Log, as_event
from anymo.log.times import local_time
from anymo.safety.text import abridged
from anymo.storage.failures import recent_failure

_RUNS_LOOKED_AT = 50  # Of each client, the newest.
_KEYS_SHOWN = 8


def activity_by_client(parts: Internals) -> dict[str, Activity]:
    """Read the activity of every client, connected or not."""
    starts = list(parts.log.read(None, 0, ["run.created"]))[::-1]
    return {name: _activity_of(name, starts, parts) for name in NAMES}


def describe(activity: Activity, settings: HookSettings) -> Iterator[Finding]:
    """Put a connected client's activity in words."""
    name = activity.client
    if activity.last_hook is None:
        cure = f"{adapter_for(name).afterwards} Then send it a prompt in this project."
        yield Finding(name, "advice", "No hook has run here yet, as far as the log shows.", cure)
        return
    ran = f"A hook last ran at {_local(activity.last_hook)}"
    if not settings.record:
        ran += " or later: with `record = false`, the log shows few of them"
    yield Finding(name, "ok", f"{ran}.")
    if activity.last_given:
        gave = f"Memory was last given at {_local(activity.last_given)}"
        yield Finding(name, "ok", f"{gave}: {listed(activity.keys)}.")
    else:
        cure = (
            'Save one with `anymo remember "TEXT"`, and start a new conversation. A rule that the '
            "client reads from its own rule file is not given again."
        )
        yield Finding(name, "advice", "Its latest conversations were given no memory.", cure)


def check_failures(parts: Internals, clients: list[Activity], state: Path) -> Iterator[Finding]:
    """Report the failure that a hook noted. It is a problem until a later hook has worked."""
    failure = recent_failure(parts.state)
    if failure is None:
        return
    text = f"A hook failed at {_local(failure['time'])}: {failure['error']}"
    # The failure's time is cut to the second, and the hook may have recorded before it failed.
    failed_by = datetime.fromisoformat(failure["time"]) + timedelta(seconds=1)
    times = [datetime.fromisoformat(each.last_hook) for each in clients if each.last_hook]
    dismiss = f"delete {state / 'hook-failure.txt'}"
    if any(time >= failed_by for time in times):
        yield Finding("hooks", "advice", text, f"Hooks have worked since, so you can {dismiss}.")
    else:
        cure = f"Correct the cause. Then send your client a prompt, or {dismiss}."
        yield Finding("hooks", "problem", text, cure)


def listed(keys: list[str]) -> str:
    """Name the first few keys, and count the rest."""
    shown = ", ".join(abridged(key, 60) for key in keys[:_KEYS_SHOWN])
    return f"{shown} and {len(keys) - _KEYS_SHOWN:,} more" if keys[_KEYS_SHOWN:] else shown


def _activity_of(name: str, starts: list[Event], parts: Internals) -> Activity:
    log = parts.log
    beginning = f"{adapter_for(name).title} conversation "
    its_runs = (start.stream for start in starts if _text(start, "task").startswith(beginning))
    runs = list(islice((run for run in its_runs if _had_hooks(run, log)), _RUNS_LOOKED_AT))
    if not runs:
        return Activity(client=name)
    ends = [as_event(last) for last in map(log.store.last, runs) if last]
    gifts = [event for run in runs for event in log.read(run, types=[GIVEN])]
    last_hook = _iso(max(event.time for event in ends + gifts))
    slots = parts.memory.approved.where_trusted().slots_by_id()
    for event in sorted(gifts, key=lambda event: event.microseconds, reverse=True):
        delivery = delivery_in(event)
        keys = [slots[id][1] for id in delivery.ids + delivery.listed if id in slots]
        if keys:
            return Activity(
                client=name, last_hook=last_hook, last_given=_iso(event.time), keys=keys
            )
    return Activity(client=name, last_hook=last_hook)


def _had_hooks(run: str, log: Log) -> bool:
    """An imported conversation has the same title, but only its messages have ids."""
    first_message = next(log.read(run, types=["message"]), None)
    if first_message is None or not _text(first_message, "id"):
        return True
    return next(log.read(run, types=[GIVEN]), None) is not None


def _text(event: Event, field: str) -> str:
    return str(event.payload.get(field, "")) if isinstance(event.payload, dict) else ""


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def _local(iso_time: str) -> str:
    return local_time(datetime.fromisoformat(iso_time))
