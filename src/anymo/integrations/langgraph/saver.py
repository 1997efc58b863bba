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
    """State comes back exactly, and what a step did not change is not stored again."""

    def __init__(self, workspace: Workspace, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._parts = workspace.internals
        self._thread = lru_cache(_THREADS_IN_MEMORY)(self._open)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        name, ns = _address(config)
        with (thread := self._thread(name)).lock:
            thread.catch_up()
            saved = thread.checkpoints.get(ns, {})
            found = saved.get(get_checkpoint_id(config) or max(saved, default=""))
            return self._tuple(thread, found) if found else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        asked = (config or {}).get("configurable", {})
        below = get_checkpoint_id(before) if before else None
        named = "thread_id" in asked
        found = []
        for thread in [self._thread(str(asked["thread_id"]))] if named else self._all_threads():
            with thread.lock:
                thread.catch_up()
                found += [
                    (saved, thread)
                    for ns, in_namespace in thread.checkpoints.items()
                    for id, saved in in_namespace.items()
                    if asked.get("checkpoint_ns") in (None, ns)
                    and (asked.get("checkpoint_id") or id) == id
                    and (not below or id < below)
                ]
        found.sort(key=lambda pair: pair[0]["id"], reverse=True)
        matching = (pair for pair in found if self._matches(pair[1], pair[0], filter or {}))
        for saved, thread in islice(matching, limit and max(limit, 0)):
            with thread.lock:
                whole = self._tuple(thread, saved)
            yield whole

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (name, ns), parent, dump = (
            _address(config),
            get_checkpoint_id(config),
            self.serde.dumps_typed,
        )
        rest = {key: field for key, field in checkpoint.items() if key != "channel_values"}
        versions = checkpoint["channel_versions"]

        def fields(keep: Keep) -> dict[str, Any]:
            # By its parent, not by version alone: two forks count the same versions.
            inherited = thread.checkpoints.get(ns, {}).get(parent or "", {}).get("channels", ())
            channels = {
                channel: (version, place)
                for channel, version, place in inherited
                if channel not in new_versions and versions.get(channel, "") == version
            }
            for channel, value in checkpoint["channel_values"].items():
                if channel not in channels:
                    typed = thread.lists.dump(self.serde, (channel, bool(ns)), value)
                    channels[channel] = versions.get(channel), keep(channel, typed)
            return {
                "thread": name,
                "ns": ns,
                "id": checkpoint["id"],
                "parent": parent,
                "channels": [[channel, *stored] for channel, stored in channels.items()],
                "checkpoint": keep("", dump(rest)),
                "metadata": keep("", dump(get_checkpoint_metadata(config, metadata))),
            }

        with (thread := self._thread(name)).lock:
            thread.add(CHECKPOINT, ns, fields)
        return _config(name, ns, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        (name, ns), dump = _address(config), self.serde.dumps_typed

        def fields(keep: Keep) -> dict[str, Any]:
            return {
                "ns": ns,
                "id": get_checkpoint_id(config),
                "task": task_id,
                "path": task_path,
                "writes": [
                    [WRITES_IDX_MAP.get(channel, index), channel, keep(channel, dump(value))]
                    for index, (channel, value) in enumerate(writes)
                ],
            }

        with (thread := self._thread(name)).lock:
            thread.add(WRITES, ns, fields)

    def delete_thread(self, thread_id: str) -> None:
        """Erases it for good, as `anymo forget` does."""
        with (thread := self._thread(str(thread_id))).lock:
            thread.erase()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, **options)
        while each := await asyncio.to_thread(next, found, None):
            yield each

    async def aput(self, *arguments: Any, **options: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *arguments, **options)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",  # LangGraph looks for this name in the signature.
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    def _open(self, name: str) -> Thread:
        id = self._parts.conversations.run_id(f"\0langgraph\0{name}")
        return Thread(self._parts, id, f"LangGraph thread {name}")

    def _all_threads(self) -> builtins.list[Thread]:
        ids = dict.fromkeys(event.stream for event in self._parts.log.read(types=[CHECKPOINT]))
        return [Thread(self._parts, id, "") for id in ids]

    def _matches(self, thread: Thread, saved: dict[str, Any], filter: dict[str, Any]) -> bool:
        with thread.lock:
            metadata = self.serde.loads_typed(thread.load(saved["metadata"])) if filter else {}
        return all(metadata.get(key) == wanted for key, wanted in filter.items())

    def _tuple(self, thread: Thread, saved: dict[str, Any]) -> CheckpointTuple:
        def load(place: Any, name: str = "") -> Any:
            return self.serde.loads_typed(thread.load(place, name, saved["ns"]))

        name, ns = saved["thread"], saved["ns"]
        values = {channel: load(place, channel) for channel, _, place in saved["channels"]}
        writes = thread.writes.get((ns, saved["id"]), {})
        in_order = sorted((path, *key, channel, at) for key, (path, channel, at) in writes.items())
        return CheckpointTuple(
            _config(name, ns, saved["id"]),
            load(saved["checkpoint"]) | {"channel_values": values},
            load(saved["metadata"]),
            _config(name, ns, saved["parent"]) if saved["parent"] else None,
            [(task, channel, load(place)) for _, task, _, channel, place in in_order],
        )


def _address(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


def _config(name: str, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": name, "checkpoint_ns": ns, "checkpoint_id": id}}
