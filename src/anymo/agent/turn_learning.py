"""Learns from the built-in agent's run as it goes, as hooks do from a coding agent's."""

from anymo.agent.journal import ASKED_TO_PROPOSE, Call, Journal
from anymo.agent.owner import Owner
from anymo.config import load_local_settings
from anymo.learning.extraction import findings_in, rule_based
from anymo.learning.failures import EVENTS_LOOKED_BACK
from anymo.learning.hints import may_be_lasting
from anymo.learning.lessons import lessons_in
from anymo.log.events import Event
from anymo.log.runs.conversations import MAX_MESSAGE
from anymo.log.runs.speakers import PERSON, typed_part
from anymo.memory.evidence import Finding
from anymo.safety.text import counted
from anymo.workspace import Workspace


class Learning:
    """Proposes what a person's words say, and what a command that worked teaches."""

    def __init__(
        self, workspace: Workspace, journal: Journal, owner: Owner, *, can_propose: bool
    ) -> None:
        """`can_propose` says whether the model has the tool for that."""
        self._proposer = workspace.internals.memory.proposer
        self._journal = journal
        self._owner = owner
        self._can_propose = can_propose
        is_a_worker = "transaction" in journal.started
        is_wanted = load_local_settings(workspace.internals.state.path).hooks.learn
        self._is_on = is_wanted and not is_a_worker

    def from_the_prompt(self) -> None:
        """Apply the rules to an unanswered prompt, and ask the model about what they may miss."""
        prompt = self._journal.unanswered_prompt
        if not (self._is_on and prompt and prompt.speaker == PERSON):
            return
        typed = typed_part(prompt.text[:MAX_MESSAGE])
        self._propose(findings_in(typed, prompt.seq), is_late=False)
        if self._can_propose and prompt.seq not in self._journal.asked_to_propose:
            proposed = [sentence for _, sentence in rule_based(typed)]
            if may_be_lasting(typed, proposed):
                self._journal.append((ASKED_TO_PROPOSE, {"message": prompt.seq}))

    def after(self, call: Call) -> None:
        """Propose the lesson of a command that has worked after another form of it failed."""
        has_worked = call.has_started and not (call.returned or {}).get("error")
        if self._is_on and call.tool == "shell" and has_worked:
            recent = self._journal.events[max(call.seq - EVENTS_LOOKED_BACK, 0) :]
            carried_out = list(filter(self._is_of_a_started_call, recent))
            self._propose(list(lessons_in(carried_out, after=call.seq - 1)), is_late=True)

    def _is_of_a_started_call(self, event: Event) -> bool:
        """Denied commands are left out, or they would count as failures."""
        fields = event.payload if isinstance(event.payload, dict) else {}
        call = self._journal.calls.get(str(fields.get("call_id")))
        return bool(call and call.has_started)

    def _propose(self, findings: list[Finding], *, is_late: bool) -> None:
        learned = self._proposer.learn(self._journal.run.id, findings, is_late=is_late)
        new = [item for item in learned.items if not item.duplicate]
        if new:
            self._owner.activity(f"{counted(len(new), 'new proposal')}: anymo review")
