"""Runs an external command in a git worktree, and stages what it changes for a merge."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from anymo.agent.handoff import handoff_event, handoff_pack
from anymo.agent.holding import sole_driver
from anymo.agent.models.providers import Providers
from anymo.context.packs import DEFAULT_BUDGET
from anymo.errors import AnymoError, ConflictError, InputError, NotFoundError, SettingsError
from anymo.isolation.findings import MergeReport
from anymo.isolation.patches import Patch
from anymo.isolation.staging import Staging
from anymo.isolation.transaction import Transaction
from anymo.isolation.worktrees import Worktrees
from anymo.log.events import refuse_newer
from anymo.safety.actor import require_person
from anymo.safety.contained import ContainedFolder
from anymo.safety.git import REPOSITORY_VARIABLES
from anymo.safety.processes import own_command, run_process
from anymo.tools import runtimes
from anymo.workspace import Workspace

_CREATED = "worktree.created"
_COLLECTED = "worktree.collected"
_MAX_TASK_BYTES = 100_000  # Linux takes no argument over 128 KiB.
_PLACEHOLDERS_IN_ENVIRONMENT = ("task", "context_file", "mcp_config", "workspace")


class Job(msgspec.Struct, frozen=True):
    """A worktree that is still on disk, and how far its work has come."""

    id: str
    runtime: str | None
    task: str | None
    status: str
    path: str
    is_settled: bool  # Removing its worktree would lose no work.


class Bridge:
    """Starts, collects and removes the jobs of external runtimes. Progress goes to `tell`."""

    def __init__(self, workspace: Workspace, tell: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._tell = tell
        self._internals = workspace.internals
        self._worktrees = Worktrees(workspace.root)
        Providers(workspace).protect_keys()

    def run(self, name: str, task: str, *, test: bool = True) -> MergeReport:
        """Give a task to the named runtime in a new worktree, then merge what needs no approval."""
        commit = self._worktrees.head()
        settings = self._settings()
        if settings.test and not test:
            require_person("skip the test")
        if name not in settings.runtimes:
            raise NotFoundError(
                f"{runtimes.FILE} has no runtime {name!r} (it has: "
                f"{', '.join(settings.runtimes) or 'none'}). See {runtimes.EXAMPLE} beside it."
            )
        _check_task(task)
        if self._worktrees.is_dirty():
            self._tell("The job starts from the last commit, without your uncommitted changes.")
        pack = handoff_pack(self._workspace, task, DEFAULT_BUDGET)
        staging = self._internals.open_staging(task, with_snapshot=False)
        run = staging.run
        job_id = run.id[:12]
        with sole_driver(self._workspace, run.id), self._placeholders(task, pack.text) as values:
            run.append_batch([(_CREATED, {"runtime": name, "commit": commit}), handoff_event(pack)])
            staging.start_worker(name, task)
            try:
                folder = self._worktrees.add(job_id, commit)
                self._tell(f"Run {job_id}: {name} works in {folder}")
                error = self._execute(staging, name, settings.runtimes[name], folder, values)
            except (AnymoError, KeyboardInterrupt) as failure:
                error = str(failure) or "Interrupted."
            error = self._stage_and_test(staging, error, settings.test if test else None)
            staging.finish_worker(name, error)
            return self._merge_and_clean_up(staging, commit)

    def collect(self, run_id: str, *, test: bool = True) -> MergeReport:
        """Stage what a job's worktree holds now. It may be half done, so it waits for approval."""
        require_person("collect a job again")
        staging = self._internals.staging(run_id)
        job_id = staging.run.id[:12]
        with sole_driver(self._workspace, staging.run.id):
            created = self._latest(staging.run.id, _CREATED)
            name = created.get("runtime")
            if not name or job_id not in self._worktrees.names():
                raise NotFoundError(f"The run {job_id} has no worktree.")
            test_command = self._settings().test if test else None
            self._latest(staging.run.id, _COLLECTED)  # Refuse a newer format before discarding.
            with staging.writing() as workers:
                worker = workers.get(name)
                staging.drop(staging.discard(worker))
            staging.start_worker(name, str(worker.task))
            error = self._stage_and_test(staging, None, test_command)
            staging.finish_worker(name, error, hold=True)
            return self._merge_and_clean_up(staging, created["commit"])

    def worker_test(self) -> Callable[[Staging, str], str | None]:
        """Return a function that tests one swarm worker's patches, and says what failed."""
        commit = self._worktrees.head()
        command = self._settings().test
        if command is None:
            raise SettingsError(f"{runtimes.FILE} has no [test]. See {runtimes.EXAMPLE} beside it.")
        return partial(self._test_worker, commit=commit, command=command)

    def jobs(self) -> list[Job]:
        """List the jobs of this workspace that still have a worktree."""
        return [job for job in map(self._job, self._worktrees.names()) if job]

    def remove(self, job: Job) -> None:
        """Delete a job's worktree. Only a person may do so if work would be lost."""
        if not job.is_settled:
            require_person("drop unmerged work")
        run_id = self._workspace.runs.get(job.id[:12]).id
        with sole_driver(self._workspace, run_id):
            commit = self._latest(run_id, _CREATED).get("commit")
            self._worktrees.remove(job.id, keep_commits_after=commit if job.is_settled else None)

    def _test_worker(
        self, staging: Staging, worker: str, *, commit: str, command: runtimes.Command
    ) -> str | None:
        """Run the test command in a temporary worktree that has the worker's patches."""
        patches = [patch for patch in staging.patches_of(worker) if not patch.is_artifact]
        if not patches:
            return None
        name = f"{staging.run.id[:12]}-test-{os.urandom(3).hex()}"
        with self._internals.state.locked("worktrees"):  # Git trips over a half-made one.
            folder = self._worktrees.add(name, commit)
        try:
            _write_patches(folder, patches)
            with self._placeholders(f"Test {worker}", "") as values:
                return self._execute(staging, f"The test of {worker}", command, folder, values)
        finally:
            with self._internals.state.locked("worktrees"):
                self._worktrees.remove(name)

    def _stage_and_test(
        self, staging: Staging, error: str | None, test_command: runtimes.Command | None
    ) -> str | None:
        """Stage the worktree's changes, and test them if all went well. Return the first error."""
        job_id = staging.run.id[:12]
        created = self._latest(staging.run.id, _CREATED)
        name = created["runtime"]
        commit = created["commit"]
        try:
            changes = self._worktrees.changes(job_id, commit)
            patches = changes.by_fingerprint(job_id)
            left_by_tests = self._latest(staging.run.id, _COLLECTED).get("left_by_tests", [])
            work = {key: patch for key, patch in patches.items() if key not in left_by_tests}
            for patch in work.values():
                staging.stage(name, patch)
                if patch.is_binary and patch.content:
                    staging.run.add_artifact(patch.path, patch.content, path=patch.path)
            if changes.left and not error:
                error = f"Some changes stay in the worktree. {' '.join(changes.left[:5])}"
            if test_command and work and not error:
                with self._placeholders(f"Test {name}", "") as values:
                    folder = self._worktrees.workspace_in(job_id)
                    error = self._execute(staging, "The test", test_command, folder, values)
                patches = self._worktrees.changes(job_id, commit).by_fingerprint(job_id)
            staging.run.append(_COLLECTED, _collected_fields(work, patches))
        except AnymoError as failure:
            return error or str(failure)
        return error

    def _merge_and_clean_up(self, staging: Staging, commit: str) -> MergeReport:
        job_id = staging.run.id[:12]
        report = Transaction(staging).merge()
        if report.workers[0].status in ("merged", "unchanged"):
            ignored = self._worktrees.ignored(job_id)
            if ignored:
                self._tell(f"The worktree stays, with what git ignores: {', '.join(ignored[:5])}")
            else:
                self._worktrees.remove(job_id, keep_commits_after=commit)
        return report

    def _execute(
        self,
        staging: Staging,
        label: str,
        command: runtimes.Command,
        folder: Path,
        values: Mapping[str, str],
    ) -> str | None:
        """Run a command and log it as a tool call. Return what went wrong, if anything."""
        env: dict[str, str | None] = dict.fromkeys(REPOSITORY_VARIABLES)  # None unsets them.
        env |= {name: os.environ.get(name) for name in command.pass_env}
        env |= command.env
        env |= {f"ANYMO_{name.upper()}": values[name] for name in _PLACEHOLDERS_IN_ENVIRONMENT}
        call = {"call_id": os.urandom(4).hex()}
        staging.run.append("tool.called", {"tool": label, "arguments": command.command, **call})
        done = run_process(command.filled(values), folder, command.timeout, env=env)
        staging.run.append("tool.returned", {"error": done.problem, "output": done.output, **call})
        if done.output.strip():
            self._tell(done.output.rstrip())
        return f"{label} did not succeed. {done.problem}" if done.problem else None

    @contextmanager
    def _placeholders(self, task: str, pack: str) -> Iterator[dict[str, str]]:
        """The values of a command's placeholders. Their files are outside the worktree."""
        root = str(self._workspace.root)
        program = own_command()
        arguments = [*program[1:], "mcp-serve", "--compact", "--allow-propose", "--workspace", root]
        server = {"command": program[0], "args": arguments, "env": {"ANYMO_ACTOR": "agent"}}
        prompt = f"# Task\n{task}"
        if pack:
            prompt += f"\n\n# Context\n{pack}"
        with tempfile.TemporaryDirectory(prefix="anymo-") as scratch:
            context_file = Path(scratch, "context.md")
            context_file.write_text(pack, "utf-8", "replace")
            mcp_config = Path(scratch, "mcp.json")
            mcp_config.write_text(json.dumps({"mcpServers": {"anymo": server}}))
            yield {
                "task": task,
                "prompt": prompt,
                "context_file": str(context_file),
                "mcp_config": str(mcp_config),
                "workspace": root,
                "anymo": program[0] if len(program) == 1 else "anymo",
            }

    def _settings(self) -> runtimes.Runtimes:
        runtimes.write_example(self._internals.state)
        return runtimes.trusted_runtimes(self._internals.trust)

    def _latest(self, run_id: str, event_type: str) -> dict[str, Any]:
        """The fields of the run's last event of this type, or none."""
        events = list(self._internals.log.read(run_id, types=[event_type]))
        if not events:
            return {}
        refuse_newer(events[-1])
        return events[-1].payload or {}

    def _job(self, name: str) -> Job | None:
        try:
            run = self._workspace.runs.summary(name[:12])
        except NotFoundError:
            return None  # Another workspace of this repository made it.
        created = self._latest(run.id, _CREATED)
        runtime = created.get("runtime")
        is_settled = False
        try:
            with sole_driver(self._workspace, run.id):
                if "-test-" in name:
                    runtime = None
                    status = "left by a test"
                    is_settled = True
                else:
                    status, is_settled = self._progress(name, run.id, created)
        except ConflictError:
            status = "running"
        except AnymoError:
            status = "unknown"
        return Job(
            id=name,
            runtime=runtime,
            task=run.task,
            status=status,
            path=str(self._worktrees.folder / name),
            is_settled=is_settled,
        )

    def _progress(self, name: str, run_id: str, created: dict[str, Any]) -> tuple[str, bool]:
        """The status of a job that no process is driving, and whether it is settled."""
        with self._internals.staging(run_id).reading() as workers:
            worker = workers.get(created.get("runtime", ""))
        changes = self._worktrees.changes(name, created["commit"])
        has_ignored = bool(self._worktrees.ignored(name))
        collected = self._latest(run_id, _COLLECTED)
        known = {*collected.get("staged", ()), *collected.get("left_by_tests", ())}
        has_more = bool(changes.left or changes.by_fingerprint(name).keys() - known)
        has_unmerged = worker.is_open and bool(changes.patches)

        status = "interrupted" if worker.is_running else worker.status
        if has_more and not worker.is_running:
            status += ", with more changes"
        if has_ignored:
            status += ", with ignored files"
        return status, not (has_more or has_ignored or has_unmerged)


def _check_task(task: str) -> None:
    if not task.strip() or "\0" in task or len(task.encode("utf-8", "replace")) > _MAX_TASK_BYTES:
        raise InputError(f"A task is text of 1 to {_MAX_TASK_BYTES:,} bytes.")


def _write_patches(folder: Path, patches: list[Patch]) -> None:
    files = ContainedFolder(folder)
    for patch in patches:
        if patch.content is None:
            Path(folder, *files.resolve(patch.path)).unlink(missing_ok=True)
        else:
            files.write(patch.path, patch.content)


def _collected_fields(work: dict[str, Patch], after_test: dict[str, Patch]) -> dict[str, list[str]]:
    """Sort fingerprints into the runtime's work and what the test left in other files."""
    paths = {patch.path for patch in work.values()}
    staged = list(work)
    left_by_tests = []
    for fingerprint, patch in after_test.items():
        if patch.path in paths:
            staged.append(fingerprint)
        else:
            left_by_tests.append(fingerprint)
    return {"staged": staged, "left_by_tests": left_by_tests}
