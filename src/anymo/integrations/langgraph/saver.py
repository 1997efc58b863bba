"""LangGraph's checkpointer. Each thread is a run in the log."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from anymo.integrations.langgraph.thread import CHECKPOINT, WRITES, Keep, Thread
from anymo.workspace import Workspace

_THREADS_IN_MEMORY = 64


class AnymoSaver(BaseCheckpointSaver[int]):
    """A LangGraph checkpointer that keeps each thread as a run: pass it to `compile`.

    State comes back exactly, and what a step did not change is not stored again. State that holds
    a secret is kept in .anymo/pending/, on this machine only, and not in the log.

    Every method raises StorageError if the log cannot be read or written, and NewerFormatError if
    a newer Anymo wrote to the thread. A serializer's errors pass unchanged.

    Args:
        workspace: The open workspace to keep the threads in.
        serde: LangGraph's serializer for the state. By default, its standard one.
    """

    def __init__(self, workspace: Workspace, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._parts = workspace.internals
        self._thread = lru_cache(_THREADS_IN_MEMORY)(self._open)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Load one checkpoint, with its metadata and pending writes.

        Args:
            config: Its "configurable" has `thread_id`, and may have `checkpoint_ns` and
                `checkpoint_id`. Without an id, the latest checkpoint is meant.

        Returns:
            The checkpoint, or None if there is none.

        Raises:
            NotFoundError: It builds on an event that was forgotten.
            StorageError: It held a secret, and its exact bytes are not on this machine.
        """
        name, ns = _address(config)
        thread = self._thread(name)
        with thread.lock:
            thread.catch_up()
            by_id = thread.checkpoints.get(ns, {})
            saved = by_id.get(get_checkpoint_id(config) or max(by_id, default=""))
            return self._tuple(thread, saved) if saved else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, newest first.

        Args:
            config: Narrows them to its `thread_id`, `checkpoint_ns` and `checkpoint_id`, where it
                has those. None means every thread.
            filter: Values that the metadata must have.
            before: Only checkpoints older than the one that this names.
            limit: The most to yield. By default, all.

        Raises:
            NotFoundError: One builds on an event that was forgotten.
        """
        asked = (config or {}).get("configurable", {})
        before_id = get_checkpoint_id(before) if before else None
        if "thread_id" in asked:
            threads = [self._thread(str(asked["thread_id"]))]
        else:
            threads = self._all_threads()
        found = []
        for thread in threads:
            with thread.lock:
                thread.catch_up()
                found += [(saved, thread) for saved in _selected(thread, asked, before_id)]
        found.sort(key=lambda pair: pair[0]["id"], reverse=True)
        matching = (
            (saved, thread) for saved, thread in found if self._matches(thread, saved, filter)
        )
        most = None if limit is None else max(limit, 0)
        for saved, thread in islice(matching, most):
            with thread.lock:
                loaded = self._tuple(thread, saved)
            yield loaded

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint. It is on disk when this returns.

        Args:
            config: Names the thread, the namespace and the parent checkpoint.
            checkpoint: The graph's state.
            metadata: What LangGraph records about the step.
            new_versions: The channels that changed since the parent.

        Returns:
            A config that names the new checkpoint.
        """
        name, ns = _address(config)
        parent = get_checkpoint_id(config)
        thread = self._thread(name)
        dump = self.serde.dumps_typed
        rest = {key: field for key, field in checkpoint.items() if key != "channel_values"}
        versions = checkpoint["channel_versions"]

        def fields(keep: Keep) -> dict[str, Any]:
            # By its parent, not by version alone: two forks count the same versions.
            saved_parent = thread.checkpoints.get(ns, {}).get(parent or "", {})
            channels = {}
            for channel, version, place in saved_parent.get("channels", ()):
                if channel not in new_versions and versions.get(channel, "") == version:
                    channels[channel] = [channel, version, place]
            for channel, value in checkpoint["channel_values"].items():
                if channel not in channels:
                    typed = thread.lists.dump(self.serde, (channel, bool(ns)), value)
                    channels[channel] = [channel, versions.get(channel), keep(channel, typed)]
            return {
                "thread": name,
                "ns": ns,
                "id": checkpoint["id"],
                "parent": parent,
                "channels": list(channels.values()),
                "checkpoint": keep("", dump(rest)),
                "metadata": keep("", dump(get_checkpoint_metadata(config, metadata))),
            }

        with thread.lock:
            thread.add(CHECKPOINT, ns, fields)
        return _config(name, ns, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Store what one task wrote, so that it need not run again if the step is resumed.

        Args:
            config: Names the checkpoint that the task started from.
            writes: Pairs of a channel and a value.
            task_id: The task's id. If it writes twice, its first values stay, but a later error
                or interrupt replaces an earlier one.
            task_path: The task's path, by which writes are ordered when they are loaded.
        """
        name, ns = _address(config)

        def fields(keep: Keep) -> dict[str, Any]:
            stored = []
            for index, (channel, value) in enumerate(writes):
                place = keep(channel, self.serde.dumps_typed(value))
                stored.append([WRITES_IDX_MAP.get(channel, index), channel, place])
            return {
                "ns": ns,
                "id": get_checkpoint_id(config),
                "task": task_id,
                "path": task_path,
                "writes": stored,
            }

        thread = self._thread(name)
        with thread.lock:
            thread.add(WRITES, ns, fields)

    def delete_thread(self, thread_id: str) -> None:
        """Erase a thread's checkpoints and writes for good, as `anymo forget` does.

        Args:
            thread_id: The thread. An unknown one is no error, and the id can be used again.

        Raises:
            RefusedError: The caller is an agent. Only a person may forget.
        """
        thread = self._thread(str(thread_id))
        with thread.lock:
            thread.erase()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Run `get_tuple` on a worker thread, with the same arguments, result and errors."""
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        """Run `list` on a worker thread, with the same arguments, results and errors."""
        found = self.list(config, **options)
        while each := await asyncio.to_thread(next, found, None):
            yield each

    async def aput(self, *arguments: Any, **options: Any) -> RunnableConfig:
        """Run `put` on a worker thread, with the same arguments, result and errors."""
        return await asyncio.to_thread(self.put, *arguments, **options)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",  # LangGraph looks for this name in the signature.
    ) -> None:
        """Run `put_writes` on a worker thread, with the same arguments and errors."""
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """Run `delete_thread` on a worker thread, with the same argument and errors."""
        await asyncio.to_thread(self.delete_thread, thread_id)

    def _open(self, name: str) -> Thread:
        id = self._parts.conversations.run_id(f"\0langgraph\0{name}")
        return Thread(self._parts, id, f"LangGraph thread {name}")

    def _all_threads(self) -> builtins.list[Thread]:
        ids = dict.fromkeys(event.stream for event in self._parts.log.read(types=[CHECKPOINT]))
        return [Thread(self._parts, id, "") for id in ids]

    def _matches(
        self, thread: Thread, saved: dict[str, Any], filter: dict[str, Any] | None
    ) -> bool:
        if not filter:
            return True
        with thread.lock:
            metadata = self.serde.loads_typed(thread.load(saved["metadata"]))
        return all(metadata.get(key) == wanted for key, wanted in filter.items())

    def _tuple(self, thread: Thread, saved: dict[str, Any]) -> CheckpointTuple:
        name = saved["thread"]
        ns = saved["ns"]

        def load(place: Any, channel: str = "") -> Any:
            return self.serde.loads_typed(thread.load(place, channel, ns))

        values = {channel: load(place, channel) for channel, _, place in saved["channels"]}
        writes = []
        stored_writes = thread.writes.get((ns, saved["id"]), {})
        for (task, index), (path, channel, place) in stored_writes.items():
            writes.append((path, task, index, channel, place))
        writes.sort()
        return CheckpointTuple(
            config=_config(name, ns, saved["id"]),
            checkpoint=load(saved["checkpoint"]) | {"channel_values": values},
            metadata=load(saved["metadata"]),
            parent_config=_config(name, ns, saved["parent"]) if saved["parent"] else None,
            pending_writes=[(task, channel, load(place)) for _, task, _, channel, place in writes],
        )


def _selected(
    thread: Thread, asked: dict[str, Any], before_id: str | None
) -> Iterator[dict[str, Any]]:
    asked_id = asked.get("checkpoint_id")
    for ns, by_id in thread.checkpoints.items():
        if asked.get("checkpoint_ns") not in (None, ns):
            continue
        for id, saved in by_id.items():
            if asked_id and id != asked_id:
                continue
            if not before_id or id < before_id:
                yield saved


def _address(config: RunnableConfig) -> tuple[str, str]:
    """The thread's name and the checkpoint namespace."""
    configurable = config["configurable"]
    return str(configurable["thread_id"]), configurable.get("checkpoint_ns", "")


def _config(name: str, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": name, "checkpoint_ns": ns, "checkpoint_id": id}}
