"""An application's users as callers use them."""

import builtins
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from anymo.context.packs import DEFAULT_BUDGET, Pack, search_and_pack
from anymo.context.recall.preview import moments_of, preview
from anymo.context.recall.records import Recalled
from anymo.log.erasing import Forgotten
from anymo.log.runs.speakers import PERSON
from anymo.memory.items import Item
from anymo.search.hits import Hit
from anymo.search.index.finder import Filter
from anymo.users import exporting, importing, learning, mem0_export
from anymo.users.census import Census
from anymo.users.directory import mark_of
from anymo.users.importing import ImportedUsers
from anymo.users.memory import UserMemory
from anymo.users.messages import Messages, checked_label, read_messages, record, thread_of
from anymo.users.own_log import Outdated
from anymo.users.registry import Registry, UserInternals

_SCOPES = ("memory", "events")


class Added(msgspec.Struct, frozen=True):
    """What `User.add` did.

    Attributes:
        messages: How many messages had text, and were recorded.
        memories: What was newly learned from them. Each one's `status` says whether it holds.
    """

    messages: int
    memories: list[Item]


class User:
    """One person's memory and history. Get one from `Workspace.user`; it is cheap to make.

    Nothing of another user or of the workspace can be reached through it. Threads may share one.

    Attributes:
        id: The application's name for the person.
        memory: Saves, proposes, reviews and reads their memory.
    """

    def __init__(self, registry: Registry, id: str, *, approve: bool) -> None:
        mark_of(id)  # Raises for an invalid id.
        self.id = id
        self.internals = UserInternals(registry, id, approve)
        self.memory = UserMemory(self.internals)

    def add(
        self, messages: Messages, *, conversation: str | None = None, learn: bool = True
    ) -> Added:
        """Record messages, all or none, and learn from what the person said in them.

        Args:
            messages: The new messages, in OpenAI's or Anthropic's form, or one text that the person
                said. Each may have a `name`, an `id` and a `timestamp`. System messages and parts
                without text are passed over.
            conversation: Names the conversation. By default, an hour's pause starts a new one.
            learn: If false, the messages are only recorded, and no model is asked.

        Raises:
            InputError: A message is malformed. The error names its position.
        """
        read = read_messages(messages)
        label = checked_label("conversation", conversation)
        parts, events = self.internals.use(
            lambda parts: (parts, record(parts.log, parts.run_id, read, label))
        )
        said = {
            event.seq: event.payload["text"]
            for message, event in zip(read, events, strict=True)
            if message.role == PERSON
        }
        # Without the user's lock, since a model may take long.
        findings = learning.findings_of(parts.host, said) if said and learn else []
        memories: list[Item] = []
        if findings:
            with suppress(Outdated), parts.lock:  # The user may have been forgotten meanwhile.
                memories = learning.propose(parts, findings, approve=self.internals.approve)
        return Added(len(events), memories)

    def query(
        self,
        text: str,
        *,
        sources: Iterable[str] | None = None,
        mode: str = "balanced",
        max_results: int = 10,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        conversation: str | None = None,
    ) -> list[Hit]:
        """Search the person's approved memory and their history, as `Workspace.query` does.

        Args:
            text: Words or a question.
            sources: "memory", "events" (their messages), or by default both.
            mode: "fast", "balanced" or "deep".
            max_results: The most hits to return.
            since: Only what is from this time or later.
            until: Only what is from this time or earlier.
            conversation: Only the messages that were added under this name.
        """
        label = checked_label("conversation", conversation)
        within = Filter.of(since, until, label and thread_of(label))
        scopes = _scopes(sources)
        return self.internals.use(
            lambda parts: parts.engine.search(text, scopes, mode, max_results, within=within),
        )

    def context_pack(
        self,
        text: str,
        *,
        budget: int = DEFAULT_BUDGET,
        sources: Iterable[str] | None = None,
        mode: str = "balanced",
    ) -> Pack:
        """Return the best of their memory and history, as `Workspace.context_pack` does."""
        scopes = _scopes(sources)
        return self.internals.use(
            lambda parts: search_and_pack(
                parts.engine, text, budget, sources=scopes, mode=mode, within=Filter()
            ),
        )

    def recall(
        self, text: str, *, files: Sequence[str] = (), commands: Sequence[str] = (), error: str = ""
    ) -> list[Recalled]:
        """Return the memory that an agent should have for a prompt, as `Workspace.recall` does.

        That is all of it while it fits, and otherwise what bears on the prompt.
        """
        moments = moments_of(text, files, commands, error)
        return self.internals.use(
            lambda parts: preview(parts.memory.approved, parts.chooser, moments)
        )

    def export(self) -> dict[str, Any]:
        """Return all that is stored of the person, as JSON values. Only the owner may.

        Returns:
            Their `id`, `messages`, approved `memory`, all of its `revisions` with those that wait
            or were replaced, and any other `events`.
        """
        self.internals.registry.host.actor.require_person("export a user")
        return self.internals.use(lambda parts: exporting.export(parts, self.id))

    def forget(self) -> Forgotten:
        """Erase the person's memory, history, indexes and id for good. Only the owner may.

        Afterwards the id is that of a new, empty user. `Workspace.users.forget` takes many at once.
        """
        return self.internals.registry.forget([self.id])


class Users:
    """All of a workspace's users, as `Workspace.users`. Only the owner may use it."""

    def __init__(self, registry: Registry) -> None:
        self.internals = Census(registry)
        self._registry = registry

    def list(self) -> builtins.list[str]:
        """Return the ids of the users of whom something is stored, sorted."""
        self._registry.host.actor.require_person("list users")
        return self._registry.ids()

    def forget(self, ids: Iterable[str]) -> Forgotten:
        """Erase several users, with one rewrite of the log. An unknown id is passed over."""
        return self._registry.forget([ids] if isinstance(ids, str) else ids)

    def import_mem0(
        self,
        export: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any],
        *,
        approve: bool = False,
        user: str | None = None,
    ) -> ImportedUsers:
        """Propose each of mem0's memories to its user, with mem0's id as its key.

        Importing again adds only what is new, so an import that was cut short can be repeated.

        Args:
            export: What mem0's `get_all` returns, a list of such results, or a JSON file of either.
            approve: Approve them instead. One with risks still waits.
            user: The id of the user who gets the memories that have no `user_id`.

        Raises:
            InputError: It is malformed. The error names the position, and nothing is stored.
        """
        self._registry.host.actor.require_person("import users' memories")
        read = mem0_export.read(export, user)
        return importing.take_in(self._registry, read, approve=approve)


def _scopes(sources: Iterable[str] | None) -> list[str]:
    return [sources] if isinstance(sources, str) else list(sources or _SCOPES)
