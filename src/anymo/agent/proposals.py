"""Carries out a model's call to propose memory, from the built-in agent or over MCP."""

from anymo.errors import InputError
from anymo.memory.api import Memory
from anymo.memory.items import Item
from anymo.tools.builtin import ProposeMemory
from anymo.workspace import Workspace

MOST_WAITING = 50


def propose_for_an_agent(workspace: Workspace, given: ProposeMemory, run_id: str) -> Item:
    """Queue a value or a removal, unless too many of the run's proposals wait already."""
    if workspace.internals.memory.proposer.count_waiting_from(run_id) >= MOST_WAITING:
        raise InputError(
            f"{MOST_WAITING} proposals from this conversation wait already. "
            "Ask the owner to run `anymo review` before you propose more."
        )
    return queue_proposal(workspace.memory, given, run_id)


def queue_proposal(memory: Memory, given: ProposeMemory, run_id: str) -> Item:
    """Queue a value or a removal. The caller limits how many may wait."""
    if given.remove:
        return memory.propose_removal(
            given.key, namespace=given.namespace, reason=given.reason, run_id=run_id
        )
    return memory.propose(
        given.key,
        given.value,
        namespace=given.namespace,
        type=given.type or None,
        always=given.always,
        paths=given.paths,
        commands=given.commands,
        when=given.when,
        personal=given.personal,
        reason=given.reason,
        replaces=given.replaces,
        run_id=run_id,
    )
