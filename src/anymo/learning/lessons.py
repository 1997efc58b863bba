"""Finds a command that failed and then worked in another form. A pure function of events."""

import re
from collections.abc import Iterator, Sequence

from anymo.learning.command_forms import Form
from anymo.learning.failures import (
    BROKEN_CODE,
    EVENTS_LOOKED_BACK,
    PASSING_TROUBLE,
    RED_TESTS,
    WRONG_FORM,
    error_of,
    has_ended,
    telling_line,
)
from anymo.log.events import Event
from anymo.log.runs.tool_calls import ToolCall, edits_files, tool_calls
from anymo.memory.evidence import Finding, Quotation, quotable_text
from anymo.memory.items import Content

_FAILURES_COMPARED = 5

Call = ToolCall[Event]


def lessons_in(events: Sequence[Event], after: int = -1) -> Iterator[Finding]:
    """Yield the lessons whose working command is a later event than `after`."""
    failures: list[Call] = []
    for call in tool_calls(events):
        form = Form(quotable_text(call.event))
        if form.changes_files or edits_files(call.tool):
            failures = [each for each in failures if re.search(WRONG_FORM, error_of(each))]
        elif not (form.task and has_ended(call)):
            continue
        elif error_of(call):
            failures.append(call)
        else:
            # Whatever works may have cured the failures, so only the first such command counts.
            cured = [each for each in failures if _is_cured_by(each, call, form)]
            if cured and call.event.seq > after:
                yield _lesson(cured[0], call, events)
            failures = []


def failures_made_good(events: Sequence[Event]) -> set[int]:
    """Return the numbers of the failed results whose commands later worked in any form."""
    failures: list[tuple[Call, Form]] = []
    made_good = set()
    for call in filter(has_ended, tool_calls(events)):
        form = Form(quotable_text(call.event))
        if form.task and error_of(call):
            failures.append((call, form))
        elif form.task:
            made_good |= {
                _seq_of_the_result(failure, events)
                for failure, failed in failures[-_FAILURES_COMPARED:]
                if failed.words == form.words or _is_cured_by(failure, call, form)
            }
    return made_good


def _is_cured_by(failure: Call, success: Call, working: Form) -> bool:
    failed = Form(quotable_text(failure.event))
    error = error_of(failure)
    is_recent = success.event.seq - failure.event.seq < EVENTS_LOOKED_BACK
    if not (is_recent and working.is_another_way_than(failed)) or re.search(PASSING_TROUBLE, error):
        return False
    if re.search(RED_TESTS, error):  # Only the same tests, started in another way, teach anything.
        return working.task == failed.task and not working.is_elsewhere_than(failed)
    if re.search(BROKEN_CODE, error) and working.names_more_than(failed):  # It passes it by.
        return False
    is_a_wrong_form = bool(re.search(WRONG_FORM, error))
    if failed.program == "git" and not is_a_wrong_form:  # It fails for the state of the moment.
        return False
    if working.program == failed.program and not is_a_wrong_form:
        return working.changes_how_it_runs(failed)
    return working.has_the_aim_of(failed)


def _lesson(failure: Call, success: Call, events: Sequence[Event]) -> Finding:
    failed = Form(quotable_text(failure.event))
    working = Form(quotable_text(success.event))
    line = telling_line(error_of(failure))
    because = f" ({line})" if line else ""
    new_words = [word for word in working.words if word not in failed.words]
    content = Content(
        key="-".join(re.findall(r"\w+", " ".join([failed.trigger, *new_words[:2]]).lower())),
        value=f"`{failed.text}` fails here{because}. Run `{working.text}` instead.",
        type="feedback",
        commands=(failed.trigger,),
    )
    return Finding(
        content=content,
        quotations=(
            Quotation(failure.event.seq, quotable_text(failure.event)),
            Quotation(_seq_of_the_result(failure, events), line),
            Quotation(success.event.seq, quotable_text(success.event)),
        ),
        reason="A command failed, and then worked in another form.",
        is_known_by_its_key=True,
    )


def _seq_of_the_result(call: Call, events: Sequence[Event]) -> int:
    id = call.event.payload.get("call_id")
    results = (event for event in events if event.type == "tool.returned" and event.payload)
    later = (event for event in results if event.seq > call.event.seq)
    return next(event.seq for event in later if event.payload.get("call_id") == id)
