"""What each tool does."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from anymo.agent.journal import Journal
from anymo.agent.tool_calls.actions import Action
from anymo.agent.tool_calls.file_tools import FileTools
from anymo.agent.tool_calls.mcp_servers import Servers
from anymo.context.packs import fit_for_a_model, packet_of
from anymo.errors import InputError, NotFoundError, ThreatError, ToolError
from anymo.isolation.overlay import Overlay
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES
from anymo.safety.contained import ContainedFolder
from anymo.safety.known_keys import MASK
from anymo.safety.processes import MAX_OUTPUT, run_process, shortened
from anymo.search.tool_search import NO_MATCH
from anymo.tools import builtin
from anymo.tools.specs import ToolSpec, server_of
from anymo.workspace import Workspace

_ALL_OFFERED_UP_TO, _HITS, _OF_HISTORY = 20, 6, 2
_FILES, _HISTORY = ("files", "code", "docs"), ("events", "artifacts")
_ECHOES = ("run.created", "tool.called")  # They match a repeated task best, and answer nothing.


class Toolbox:
    def __init__(
        self,
        workspace: Workspace,
        journal: Journal,
        servers: Servers,
        only: Sequence[str],
        page: int,
        overlay: Overlay | None = None,
    ) -> None:
        """`only` limits the tools, if given. `page` is the most characters that a read returns."""
        self._workspace, self._journal, self._servers = workspace, journal, servers
        self._overlay = overlay
        self._files = FileTools(overlay or ContainedFolder(workspace.root), journal.run, page)
        specs = [*builtin.built_in_specs(), *(tool.spec for tool in servers.tools.values())]
        self._specs = {spec.name: spec for spec in specs if not only or spec.name in only}
        unknown = [t for t in only if t not in self._specs and server_of(t) not in servers.failures]
        if unknown and journal.is_task:
            raise InputError(f"There is no tool {min(unknown)!r}. See `anymo tool-search`.")
        self._served = [spec for spec in self._specs.values() if spec.name in servers.tools]
        self._first = self._first_offer() if not only else list(self._specs)

    def offered(self) -> list[ToolSpec]:
        names = dict.fromkeys([*self._first, *self._journal.found_tools[-_ALL_OFFERED_UP_TO:]])
        return [self._specs[name] for name in names if name in self._specs]

    def is_repeatable(self, tool: str) -> bool:
        return tool in builtin.BUILT_IN and builtin.BUILT_IN[tool].risk == "low"

    def prepare(self, tool: str, arguments: dict[str, Any]) -> Action:
        if tool not in self._specs:
            if failure := self._servers.failures.get(server_of(tool)):
                raise failure
            offered = ", ".join(spec.name for spec in self.offered())
            raise InputError(f"There is no tool {tool!r}. Use one of: {offered}.")
        if (tool == "shell" or tool not in builtin.BUILT_IN) and MASK in str(arguments):
            raise InputError(f"The call holds a key, or {MASK} in its place. Do without it.")
        if tool in builtin.BUILT_IN:
            ready = self._built_in(builtin.checked_arguments(tool, arguments))
        else:
            ready = self._servers.prepare(tool, arguments)
        action = ready if isinstance(ready, Action) else Action(ready)
        # What is only staged is approved at the merge.
        is_risky = self._specs[tool].risk != "low" and not self._overlay
        return msgspec.structs.replace(action, is_risky=is_risky)

    def _first_offer(self) -> list[str]:
        unneeded = set() if self._workspace.internals.skills.files() else {"read_skill"}
        if len(self._specs) <= _ALL_OFFERED_UP_TO:
            return [name for name in self._specs if name not in {*unneeded, "find_tools"}]
        own = [name for name in builtin.BUILT_IN if name not in unneeded]
        return [*own, *self._find_tools((self._journal.task or "")[:10_000])["found"]]

    def _built_in(self, given: builtin.Arguments) -> Action | Callable[[], dict[str, Any]]:
        match given:
            case builtin.ReadFile(path, start_line):
                return partial(self._files.read, path, start_line)
            case builtin.ListFiles(path):
                return partial(self._files.list, path)
            case builtin.WriteFile(path, content):
                return self._files.write(path, content)
            case builtin.EditFile(path, old_text, new_text):
                return self._files.edit(path, old_text, new_text)
            case builtin.Shell(command, timeout):
                details = f"Run in a shell, with your rights, for up to {timeout:g} s:\n{command}"
                return Action(partial(self._shell, command, timeout), details, details.encode())
            case builtin.Search(query):
                return partial(self._search, query)
            case builtin.ReadMemory(key, namespace):
                return partial(self._read_memory, key, namespace)
            case builtin.ProposeMemory():
                return partial(self._propose_memory, given)
            case builtin.UpdatePlan(steps):
                return partial(self._update_plan, steps)
            case builtin.FindTools(query):
                return partial(self._find_tools, query)
            case builtin.ReadSkill(name, file):
                return partial(self._read_skill, name, file)
        raise AssertionError(given)

    def _shell(self, command: str, timeout: float) -> dict[str, Any]:
        done = run_process(["/bin/sh", "-c", command], self._workspace.root, timeout)
        return {"output": done.output, "error": done.problem}

    def _search(self, query: str) -> dict[str, Any]:
        """Hits in memory and history are recorded by id alone, so that forgetting reaches them."""
        in_view = self._journal.compacted.get("kept_from", 0)
        found = fit_for_a_model(self._workspace.query(query, max_results=5 * _HITS))
        if overlay := self._overlay:  # The index follows the disk, and not the snapshot.
            found = [h for h in found if h.source not in _HISTORY]
            found = [
                h
                for h in found
                if not (h.source in _FILES and overlay.differs_from_disk(str(h.path)))
            ]
        history = [
            hit
            for hit in found
            if hit.source in _HISTORY
            and (hit.run_id != self._journal.run.id or 0 < (hit.seq or 0) < in_view)
            and hit.title not in _ECHOES
        ][:_OF_HISTORY]
        hits = [hit for hit in found if hit.source not in _HISTORY or hit in history][:_HITS]
        quoted = [hit for hit in hits if hit.source != "memory" and not hit.run_id]
        return {
            "output": "\n".join(packet_of(hit).render() for hit in quoted) if hits else "No hits.",
            "hits": [hit.id for hit in hits if hit not in quoted],
        }

    def _read_memory(self, key: str, namespace: str | None) -> dict[str, Any]:
        for place in [namespace] if namespace else [DEFAULT_NAMESPACE, *NAMESPACES]:
            try:
                if item := self._workspace.memory.get(key, namespace=place):
                    return {"revision": item.id}
            except ThreatError as error:
                raise ToolError(f"It matches the threat pattern {error.pattern}.") from None
        raise NotFoundError("No approved memory has that key. Use search to find one.")

    def _propose_memory(self, given: builtin.ProposeMemory) -> dict[str, Any]:
        try:
            item = self._workspace.memory.propose(
                given.key,
                given.value,
                namespace=given.namespace,
                type=given.type or None,
                run_id=self._journal.run.id,
            )
        except ThreatError as error:
            raise ToolError(
                f"Refused: it matches the threat pattern {error.pattern}. State a plain fact."
            ) from None
        said = {"approved": "It is in memory.", "proposed": "It waits for the owner's review."}
        return {"output": said.get(item.status, "The owner has turned this down before.")}

    def _update_plan(self, steps: list[str]) -> dict[str, Any]:
        self._journal.append(("plan.created", {"steps": steps}))
        return {"output": "The plan is recorded."}

    def _find_tools(self, query: str) -> dict[str, Any]:
        ranked = self._workspace.tool_search(query, tools=self._served)
        hits = [hit for hit in ranked if hit.why_matched != NO_MATCH]
        listed = "\n".join(f"{hit.ref}: {hit.anchors[0].quote}" for hit in hits)
        return {"output": listed or "No tool matches.", "found": [hit.ref for hit in hits]}

    def _read_skill(self, name: str, file: str) -> dict[str, Any]:
        skill = self._workspace.internals.skills.get(name).parse()
        files = f"Its files: {', '.join(skill.files) or 'none'}."
        if file and file not in skill.files:
            raise NotFoundError(f"{name} has no file {file!r}. {files}")
        text = skill.files[file] if file else skill.text + f"\n\n{files}" * bool(skill.files)
        return {"output": shortened(text, MAX_OUTPUT)}
