"""The Runtime Bridge: an external command works in a worktree, and its changes are staged."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from anymo.agent.handoff import handoff_event, handoff_pack
from anymo.agent.models.providers import Providers
from anymo.agent.runner import sole_driver
from anymo.context.packs import DEFAULT_BUDGET
from anymo.errors import AnymoError, ConflictError, InputError, NotFoundError, SettingsError
from anymo.isolation.findings import MergeReport
from anymo.isolation.git import REPOSITORY_VARIABLES
from anymo.isolation.staging import Staging
from anymo.isolation.transaction import Transaction
from anymo.isolation.worktrees import Worktrees
from anymo.safety.actor import require_person
from anymo.safety.contained import ContainedFolder
from anymo.safety.processes import own_command, run_process
from anymo.tools import runtimes
from anymo.workspace import Workspace

_CREATED, _COLLECTED = "worktree.created", "worktree.collected"
_LONGEST_TASK = 100_000  # Bytes. Linux takes no argument over 128 KiB.


class Job(msgspec.Struct, frozen=True):
    id: str
    runtime: str | None
    task: str | None
    status: str
    path: str
    is_settled: bool  # Removing its worktree would lose no work.


class Bridge:
    def __init__(self, workspace: Workspace, tell: Callable[[str], None]) -> None:
        self._workspace, self._tell, self._parts = workspace, tell, workspace.internals
        self._worktrees = Worktrees(workspace.root)
        Providers(workspace).protect_keys()

    def run(self, name: str, task: str, *, test: bool = True) -> MergeReport:
        commit, settings = self._worktrees.head(), self._settings()
        if settings.test and not test:
            require_person("skip the test")
        if name not in settings.runtimes:
            raise NotFoundError(
                f"{runtimes.FILE} has no runtime {name!r} (it has: "
                f"{', '.join(settings.runtimes) or 'none'}). See {runtimes.EXAMPLE} beside it."
            )
        if not task.strip() or "\0" in task or len(task.encode("utf-8", "replace")) > _LONGEST_TASK:
            raise InputError(f"A task is text of 1 to {_LONGEST_TASK:,} bytes.")
        if self._worktrees.is_dirty():
            self._tell("The job starts from the last commit, without your uncommitted changes.")
        pack = handoff_pack(self._workspace, task, DEFAULT_BUDGET)
        staging = self._parts.open_staging(task, with_snapshot=False)
        run, id = staging.run, staging.run.id[:12]
        with sole_driver(self._workspace, run.id), self._handover(task, pack.text) as values:
            run.append_batch([(_CREATED, {"runtime": name, "commit": commit}), handoff_event(pack)])
            staging.start_worker(name, task)
            try:
                folder = self._worktrees.add(id, commit)
                self._tell(f"Run {id}: {name} works in {folder}")
                error = self._execute(staging, name, settings.runtimes[name], folder, values)
            except (AnymoError, KeyboardInterrupt) as failure:
                error = str(failure) or "Interrupted."
            return self._collect(staging, error, settings.test if test else None)

    def collect(self, run_id: str, *, test: bool = True) -> MergeReport:
        """Stage what a job's worktree holds now. It may be half done, so it waits for approval."""
        require_person("collect a job again")
        staging = self._parts.staging(run_id)
        with sole_driver(self._workspace, staging.run.id):
            name = self._latest(staging.run.id, _CREATED).get("runtime")
            if not name or staging.run.id[:12] not in self._worktrees.names():
                raise NotFoundError(f"The run {staging.run.id[:12]} has no worktree.")
            gate = self._settings().test if test else None
            with staging.writing() as workers:
                staging.drop(staging.discard(worker := workers.get(name)))
            staging.start_worker(name, str(worker.task))
            return self._collect(staging, None, gate, hold=True)

    def gate(self) -> Callable[[Staging, str], str | None]:
        """For a swarm: runs the test command on one worker's patches, in a passing worktree."""
        commit, command = self._worktrees.head(), self._settings().test
        if command is None:
            raise SettingsError(f"{runtimes.FILE} has no [test]. See {runtimes.EXAMPLE} beside it.")

        def test(staging: Staging, worker: str) -> str | None:
            if not (patches := [p for p in staging.patches_of(worker) if not p.is_artifact]):
                return None
            name = f"{staging.run.id[:12]}-test-{os.urandom(3).hex()}"
            with self._parts.state.locked("worktrees"):  # Git trips over a half-made one.
                files = ContainedFolder(folder := self._worktrees.add(name, commit))
            try:
                for patch in patches:
                    if patch.content is None:
                        Path(folder, *files.resolve(patch.path)).unlink(missing_ok=True)
                    else:
                        files.write(patch.path, patch.content)
                with self._handover(f"Test {worker}", "") as values:
                    return self._execute(staging, f"The test of {worker}", command, folder, values)
            finally:
                with self._parts.state.locked("worktrees"):
                    self._worktrees.remove(name)

        return test

    def jobs(self) -> list[Job]:
        """This workspace's worktrees."""
        return [job for job in map(self._job, self._worktrees.names()) if job]

    def remove(self, job: Job) -> None:
        if not job.is_settled:
            require_person("drop unmerged work")
        with sole_driver(self._workspace, run_id := self._workspace.runs.get(job.id[:12]).id):
            commit = self._latest(run_id, _CREATED).get("commit")
            self._worktrees.remove(job.id, keep_commits_after=commit if job.is_settled else None)

    def _collect(
        self, staging: Staging, error: str | None, gate: runtimes.Command | None, hold: bool = False
    ) -> MergeReport:
        id, created = staging.run.id[:12], self._latest(staging.run.id, _CREATED)
        name, commit = created["runtime"], created["commit"]
        try:
            changes = self._worktrees.changes(id, commit)
            marks = changes.marks(id)
            earlier = self._latest(staging.run.id, _COLLECTED).get("left_by_tests", [])
            work = {mark: p for mark, p in marks.items() if mark not in earlier}
            for patch in work.values():
                staging.stage(name, patch)
                if patch.is_binary and patch.content:
                    staging.run.add_artifact(patch.path, patch.content, path=patch.path)
            if changes.left and not error:
                error = f"Some changes stay in the worktree. {' '.join(changes.left[:5])}"
            if gate and work and not error:
                with self._handover(f"Test {name}", "") as values:
                    folder = self._worktrees.workspace_in(id)
                    error = self._execute(staging, "The test", gate, folder, values)
                marks = self._worktrees.changes(id, commit).marks(id)
            paths = {patch.path for patch in work.values()}
            staged = [mark for mark, p in marks.items() if p.path in paths]
            leftovers = [mark for mark, p in marks.items() if p.path not in paths]
            staging.run.append(_COLLECTED, {"staged": [*work, *staged], "left_by_tests": leftovers})
        except AnymoError as failure:
            error = error or str(failure)
        staging.finish_worker(name, error, hold=hold)
        report = Transaction(staging).merge()
        if report.workers[0].status in ("merged", "unchanged"):
            if ignored := self._worktrees.ignored(id):
                self._tell(f"The worktree stays, with what git ignores: {', '.join(ignored[:5])}")
            else:
                self._worktrees.remove(id, keep_commits_after=commit)
        return report

    def _execute(
        self,
        staging: Staging,
        label: str,
        command: runtimes.Command,
        folder: Path,
        values: Mapping[str, str],
    ) -> str | None:
        """What went wrong, if anything."""
        given = ("task", "context_file", "mcp_config", "workspace")
        env: dict[str, str | None] = dict.fromkeys(REPOSITORY_VARIABLES)
        env |= {name: os.environ.get(name) for name in command.pass_env} | command.env
        env |= {f"ANYMO_{name.upper()}": values[name] for name in given}
        call = {"call_id": os.urandom(4).hex()}
        staging.run.append("tool.called", {"tool": label, "arguments": command.command, **call})
        done = run_process(command.filled(values), folder, command.timeout, env=env)
        staging.run.append("tool.returned", {"error": done.problem, "output": done.output, **call})
        if done.output.strip():
            self._tell(done.output.rstrip())
        return done.problem and f"{label} did not succeed. {done.problem}"

    @contextmanager
    def _handover(self, task: str, pack: str) -> Iterator[dict[str, str]]:
        """What a command can be given. The files are outside the worktree, and end with the job."""
        root, program = str(self._workspace.root), own_command()
        arguments = [*program[1:], "mcp-serve", "--allow-propose", "--workspace", root]
        server = {"command": program[0], "args": arguments, "env": {"ANYMO_ACTOR": "agent"}}
        with tempfile.TemporaryDirectory(prefix="anymo-") as scratch:
            context, config = Path(scratch, "context.md"), Path(scratch, "mcp.json")
            context.write_text(pack, "utf-8", "replace")
            config.write_text(json.dumps({"mcpServers": {"anymo": server}}))
            yield {
                "task": task,
                "prompt": f"# Task\n{task}" + f"\n\n# Context\n{pack}" * bool(pack),
                "context_file": str(context),
                "mcp_config": str(config),
                "workspace": root,
                "anymo": program[0] if len(program) == 1 else "anymo",
            }

    def _settings(self) -> runtimes.Runtimes:
        runtimes.write_example(self._parts.state)
        return runtimes.trusted_runtimes(self._workspace.root, self._parts.trust)

    def _latest(self, run_id: str, type: str) -> dict[str, Any]:
        payloads = [event.payload for event in self._parts.log.read(run_id, types=[type])]
        return (payloads[-1] or {}) if payloads else {}

    def _job(self, name: str) -> Job | None:
        path = str(self._worktrees.folder / name)
        try:
            run = self._workspace.runs.summary(name[:12])
        except NotFoundError:
            return None  # Another workspace of this repository made it.
        created, is_settled = self._latest(run.id, _CREATED), False
        try:
            with sole_driver(self._workspace, run.id):
                if "-test-" in name:
                    return Job(name, None, run.task, "left by a test", path, True)
                with self._parts.staging(run.id).reading() as workers:
                    worker = workers.get(created.get("runtime", ""))
                changes = self._worktrees.changes(name, created["commit"])
                has_ignored = bool(self._worktrees.ignored(name))
        except ConflictError:
            status = "running"
        except AnymoError:
            status = "unknown"
        else:
            collected = self._latest(run.id, _COLLECTED)
            known = {*collected.get("staged", ()), *collected.get("left_by_tests", ())}
            has_more = bool(changes.left or changes.marks(name).keys() - known)
            is_settled = not (has_more or has_ignored or (worker.is_open and changes.patches))
            status = "interrupted" if worker.is_running else worker.status
            status += ", with more changes" * (has_more and not worker.is_running)
            status += ", with ignored files" * has_ignored
        return Job(name, created.get("runtime"), run.task, status, path, is_settled)
