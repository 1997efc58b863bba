"""What a caller gets back when a run has answered, failed or paused."""

from typing import Any

import msgspec

from anymo.agent.journal import Journal
from anymo.agent.owner import AskedCall, Decision, Owner
from anymo.safety.known_keys import MaskedStream, mask_known_keys


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """How a run stands when `run` or `resume` returns. The counts are of the whole run.

    Attributes:
        run_id: The run's full id.
        status: "completed", "waiting" (for an approval) or "failed".
        answer: The model's last reply, if the run is completed.
        error: Why it failed, if it did.
        waiting_for: The exact command or diff, if it waits.
        can_resume: Whether it has work left. A completed run takes a message all the same.
        requests: How many requests went to a model.
        tool_calls: How many times a tool was called.
        input_tokens: The tokens that the models read.
        output_tokens: The tokens that they wrote.
        cached_tokens: Those of the input tokens that came from the provider's cache.
        output: All that the model said during this call, as the command prints it.
    """

    run_id: str
    status: str
    answer: str | None
    error: str | None
    waiting_for: str | None
    can_resume: bool
    requests: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    output: str

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as `anymo run --json` prints them."""
        return msgspec.structs.asdict(self)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the run is in a state that can be resumed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"The run {outcome.run_id} can be resumed.")
        self.outcome = outcome


class Transcript:
    """Wraps an `Owner`, to mask keys in the model's text and to keep that text."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._stream = MaskedStream(self._show)
        self._pieces: list[str] = []

    @property
    def output(self) -> str:
        """All the text so far."""
        return "".join(self._pieces)

    def text(self, piece: str) -> None:
        """Pass on as much of the text as cannot be the start of a key."""
        self._stream.write(piece)

    def end_text(self) -> None:
        """Pass on the rest, and finish the line."""
        self._stream.finish()
        if self._pieces and not self._pieces[-1].endswith("\n"):
            self._pieces.append("\n")
        self._owner.end_text()

    def activity(self, line: str) -> None:
        """Pass the line on."""
        self._owner.activity(line)

    def notice(self, line: str) -> None:
        """Pass the line on."""
        self._owner.notice(line)

    def decide(self, details: str, call: AskedCall) -> bool | Decision | None:
        """Pass the question on."""
        return self._owner.decide(details, call)

    def _show(self, text: str) -> None:
        self._pieces.append(text)
        self._owner.text(text)


def outcome_of(journal: Journal, output: str, waiting_for: str = "") -> Outcome:
    """Describe a run as its journal has it now."""
    state = journal.state
    is_completed = state.status == "completed"
    return Outcome(
        run_id=journal.run.id,
        status=state.status,
        answer=journal.last_reply if is_completed else None,
        error=state.outcome if state.status == "failed" else None,
        waiting_for=mask_known_keys(waiting_for) or None,
        can_resume=journal.has_work_left,
        requests=state.requests,
        tool_calls=state.tool_calls,
        input_tokens=state.input_tokens,
        output_tokens=state.output_tokens,
        cached_tokens=journal.cached_tokens,
        output=output,
    )
