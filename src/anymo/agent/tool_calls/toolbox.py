"""What each tool does."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from anymo.agent.journal import Journal
from anymo.agent.proposals import propose_for_an_agent
from anymo.agent.tool_calls.actions import Action
from anymo.agent.tool_calls.file_tools import FileTools
from anymo.agent.tool_calls.functions import Function
from anymo.agent.tool_calls.mcp_servers import Servers
from anymo.context.packs import fit_for_a_model, packet_of
from anymo.errors import InputError, NotFoundError, ThreatError, ToolError
from anymo.isolation.overlay import Overlay
from anymo.memory.items import DEFAULT_NAMESPACE, NAMESPACES
from anymo.safety.contained import ContainedFolder
from anymo.safety.known_keys import MASK
from anymo.safety.processes import MAX_OUTPUT, run_in_shell
from anymo.safety.text import shortened
from anymo.search.hits import WEAK_ANSWER, Hit, is_weak_answer
from anymo.search.path_globs import PathGlobs
from anymo.search.tool_search import NO_MATCH
from anymo.tools import builtin
from anymo.tools.specs import ToolSpec, server_of
from anymo.workspace import Workspace

_MAX_OFFERED = 20  # With more tools than this, the model finds the others by searching.
_MAX_HITS = 6
_MAX_HISTORY_HITS = 2
_FILES = ("files", "code", "docs")
_HISTORY = ("events", "artifacts")
_ECHOES = ("run.created", "tool.called")  # They match a repeated task best, and answer nothing.


class Toolbox:
    """The tools of one run: which ones the model is offered, and what a call to each does."""

    def __init__(
        self,
        *,
        workspace: Workspace,
        journal: Journal,
        servers: Servers,
        only: Sequence[str],
        page_size: int,
        overlay: Overlay | None = None,
        functions: Sequence[Function] = (),
        asks_about_functions: bool = False,
    ) -> None:
        """`only` limits the tools, if given. A read returns up to `page_size` characters."""
        self._workspace = workspace
        self._journal = journal
        self._servers = servers
        self._overlay = overlay
        self._functions = {function.spec.name: function for function in functions}
        self._asks_about_functions = asks_about_functions
        self._files = FileTools(overlay or ContainedFolder(workspace.root), journal.run, page_size)
        specs = [*builtin.built_in_specs(), *(tool.spec for tool in servers.tools.values())]
        self._specs = {spec.name: spec for spec in specs if not only or spec.name in only}
        missing = [tool for tool in only if not self.has(tool)]
        unknown = [tool for tool in missing if server_of(tool) not in servers.failures]
        if unknown and journal.is_task:
            raise InputError(f"There is no tool {min(unknown)!r}. See `anymo tool-search`.")
        self._served = [spec for spec in self._specs.values() if spec.name in servers.tools]
        self._always_offered = list(self._specs) if only else self._first_offer()
        self._specs |= {name: function.spec for name, function in self._functions.items()}
        self._always_offered += self._functions

    def has(self, tool: str) -> bool:
        """Say whether the model can call this tool."""
        return tool in self._specs or tool in self._functions

    def is_a_function(self, tool: str) -> bool:
        """Say whether this tool is a Python program's own."""
        return tool in self._functions

    def offered(self) -> list[ToolSpec]:
        """List the tools for the next request: the first offer, and those found most recently."""
        recently_found = self._journal.found_tools[-_MAX_OFFERED:]
        names = dict.fromkeys([*self._always_offered, *recently_found])
        return [self._specs[name] for name in names if name in self._specs]

    def is_repeatable(self, tool: str) -> bool:
        """Say whether an interrupted call of this tool can run again without asking."""
        return tool in builtin.BUILT_IN and builtin.BUILT_IN[tool].risk == "low"

    def prepare(self, tool: str, arguments: dict[str, Any]) -> Action:
        """Check a call's tool and arguments, and return its action without performing it."""
        if tool not in self._specs:
            failure = self._servers.failures.get(server_of(tool))
            if failure:
                raise failure
            offered = ", ".join(spec.name for spec in self.offered())
            raise InputError(f"There is no tool {tool!r}. Use one of: {offered}.")
        if (tool == "shell" or tool not in builtin.BUILT_IN) and MASK in str(arguments):
            raise InputError(f"The call holds a key, or {MASK} in its place. Do without it.")
        if tool in self._functions:
            action = self._functions[tool].prepare(arguments)
            return msgspec.structs.replace(action, is_risky=self._asks_about_functions)
        if tool in builtin.BUILT_IN:
            action = self._built_in(builtin.checked_arguments(tool, arguments))
        else:
            action = self._servers.prepare(tool, arguments)
        # What is only staged is approved at the merge.
        is_risky = self._specs[tool].risk != "low" and not self._overlay
        return msgspec.structs.replace(action, is_risky=is_risky)

    def _first_offer(self) -> list[str]:
        unneeded = set() if self._workspace.internals.skills.files() else {"read_skill"}
        if len(self._specs) <= _MAX_OFFERED:
            unneeded.add("find_tools")
            return [name for name in self._specs if name not in unneeded]
        built_in = [name for name in builtin.BUILT_IN if name not in unneeded]
        task = self._journal.task or ""
        return [*built_in, *self._find_tools(task[:10_000])["found"]]

    def _built_in(self, given: builtin.Arguments) -> Action:
        match given:
            case builtin.ReadFile(path, start_line):
                return Action(partial(self._files.read, path, start_line))
            case builtin.ListFiles(path):
                return Action(partial(self._files.list, path))
            case builtin.WriteFile(path, content):
                return self._files.write(path, content)
            case builtin.EditFile(path, old_text, new_text):
                return self._files.edit(path, old_text, new_text)
            case builtin.Shell(command, timeout):
                details = f"Run in a shell, with your rights, for up to {timeout:g} s:\n{command}"
                perform = partial(self._shell, command, timeout)
                return Action(perform, details=details, exact=details.encode())
            case builtin.Search(query, paths):
                return Action(partial(self._search, query, paths))
            case builtin.ReadMemory(key, namespace):
                return Action(partial(self._read_memory, key, namespace))
            case builtin.ProposeMemory():
                return Action(partial(self._propose_memory, given))
            case builtin.UpdatePlan(steps):
                return Action(partial(self._update_plan, steps))
            case builtin.FindTools(query):
                return Action(partial(self._find_tools, query))
            case builtin.ReadSkill(name, file):
                return Action(partial(self._read_skill, name, file))
        raise AssertionError(given)

    def _shell(self, command: str, timeout: float) -> dict[str, Any]:
        done = run_in_shell(command, self._workspace.root, timeout)
        return {"output": done.output, "error": done.problem}

    def _search(self, query: str, paths: Sequence[str]) -> dict[str, Any]:
        """Hits in memory and history are recorded by id alone, so that forgetting reaches them."""
        globs = PathGlobs(paths, self._workspace.root)
        found = self._workspace.query(query, max_results=5 * _MAX_HITS, paths=globs)
        found = [hit for hit in fit_for_a_model(found) if self._is_visible(hit)]
        history = [hit for hit in found if self._is_useful_history(hit)][:_MAX_HISTORY_HITS]
        hits = [hit for hit in found if hit.source not in _HISTORY or hit in history][:_MAX_HITS]
        if not hits:
            return {"output": "\n".join([*globs.notices, "No hits."]), "hits": []}
        notices = [*globs.notices, WEAK_ANSWER] if is_weak_answer(hits) else globs.notices
        quoted = [hit for hit in hits if hit.source != "memory" and not hit.run_id]
        return {
            "output": "\n".join([*notices, *(packet_of(hit).render() for hit in quoted)]),
            "hits": [hit.id for hit in hits if hit not in quoted],
        }

    def _is_visible(self, hit: Hit) -> bool:
        """A worker sees no history, and no file that its overlay shows differently."""
        if not self._overlay:
            return True
        if hit.source in _FILES:  # The index follows the disk, and not the snapshot.
            return not self._overlay.differs_from_disk(str(hit.path))
        return hit.source not in _HISTORY

    def _is_useful_history(self, hit: Hit) -> bool:
        if hit.source not in _HISTORY or hit.title in _ECHOES:
            return False
        if hit.run_id != self._journal.run.id:
            return True
        # The model still sees this run, apart from the turns that were compacted.
        return 0 < (hit.seq or 0) < self._journal.compacted.get("kept_from", 0)

    def _read_memory(self, key: str, namespace: str | None) -> dict[str, Any]:
        namespaces = [namespace] if namespace else [DEFAULT_NAMESPACE, *NAMESPACES]
        for candidate in namespaces:
            try:
                item = self._workspace.memory.get(key, namespace=candidate)
            except ThreatError as error:
                raise ToolError(f"It matches the threat pattern {error.pattern}.") from None
            if item:
                return {"revision": item.id}
        raise NotFoundError("No approved memory has that key. Use search to find one.")

    def _propose_memory(self, given: builtin.ProposeMemory) -> dict[str, Any]:
        try:
            item = propose_for_an_agent(self._workspace, given, self._journal.run.id)
        except ThreatError as error:
            raise ToolError(
                f"Refused: it matches the threat pattern {error.pattern}. State a plain fact."
            ) from None
        if item.status == "approved":
            return {"output": "It is in memory."}
        if item.status == "proposed":
            return {"output": "It waits for the owner's review."}
        return {"output": "The owner has turned this down before."}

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
        if file:
            text = skill.files[file]
        elif skill.files:
            text = f"{skill.text}\n\n{files}"
        else:
            text = skill.text
        return {"output": shortened(text, MAX_OUTPUT)}
