"""Several tasks on the built-in loop, each in an overlay of one transaction."""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from anymo.agent.external_runtime import Bridge
from anymo.agent.holding import sole_driver
from anymo.agent.journal import require_understood
from anymo.agent.models.failover import Connect
from anymo.agent.owner import AskedCall, Options
from anymo.agent.runner import Runner
from anymo.errors import AnymoError, InputError, NewerFormatError
from anymo.isolation.findings import MergeReport
from anymo.isolation.staging import Staging
from anymo.isolation.transaction import Transaction
from anymo.isolation.workers import Worker
from anymo.workspace import Workspace

MAX_TASKS = 10_000
MAX_PARALLEL = 64

_TEST_REQUIRED = "swarm.gated"


class _Unattended:
    """Stands in for a worker's owner, and says no to every question.

    A worker's only question is whether to repeat an interrupted call. After a no, its model is
    told to check what that call did.
    """

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told = {""}

    def text(self, piece: str) -> None:
        pass

    def end_text(self) -> None:
        pass

    def activity(self, line: str) -> None:
        pass

    def notice(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            self._tell(line)

    def decide(self, details: str, call: AskedCall) -> bool:
        return False


class Swarm:
    """Runs up to `parallel` workers at once. With `test`, each must pass the test command."""

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        tell: Callable[[str], None],
        *,
        parallel: int,
        test: bool = False,
        connect: Connect | None = None,
    ) -> None:
        if not 1 <= parallel <= MAX_PARALLEL:
            raise InputError(f"A swarm has 1 to {MAX_PARALLEL} workers at once.")
        self._workspace = workspace
        self._tell = tell
        self._parallel = parallel
        self._runner = Runner(workspace, _Unattended(tell), options, connect)
        self._test = Bridge(workspace, tell).worker_test() if test else None

    def run(self, tasks: Sequence[str]) -> MergeReport:
        """Give each task to a worker of a new transaction, and merge what needs no approval."""
        if not 0 < len(tasks) <= MAX_TASKS:
            raise InputError(f"A swarm takes 1 to {MAX_TASKS:,} tasks.")
        self._runner.check(tasks)
        staging = self._workspace.internals.open_staging(
            f"Swarm of {len(tasks):,}: {tasks[0][:200]}"
        )
        self._tell(f"Swarm {staging.run.id[:12]}")
        self._remember_the_test(staging)
        for number, task in enumerate(tasks, 1):
            name = f"worker-{number}"
            run = self._runner.add_worker(task, staging.run.id, name)
            staging.start_worker(name, task, run.id)
        return self.resume(staging)

    def resume(self, staging: Staging) -> MergeReport:
        """Drive the workers that have not finished or have failed, and then merge."""
        transaction = Transaction(staging)
        with sole_driver(self._workspace, transaction.id):
            self._remember_the_test(staging)
            with staging.reading() as workers:
                with_a_run = [worker for worker in workers.all.values() if worker.run_id]
                unfinished = [worker for worker in with_a_run if worker.is_running or worker.error]
            self._drive_all(staging, unfinished)
            return transaction.merge()

    def _remember_the_test(self, staging: Staging) -> None:
        """Log that the test was asked for, so that a resumed swarm runs it without being asked."""
        if any(self._workspace.internals.log.read(staging.run.id, types=[_TEST_REQUIRED])):
            self._test = self._test or Bridge(self._workspace, self._tell).worker_test()
        elif self._test:
            staging.run.append(_TEST_REQUIRED, {})

    def _drive(self, staging: Staging, worker: Worker) -> str:
        """Run and test one worker, and return a line that says how it ended."""
        overlay = Transaction(staging).overlay(worker.name)
        run_id = str(worker.run_id)
        if worker.error:
            for event in self._workspace.internals.log.read(run_id):
                require_understood(event)  # Before the worker is marked as running again.
            staging.start_worker(worker.name, str(worker.task), run_id)
        try:
            error = self._runner.resume(run_id, overlay=overlay).error
            if not error and self._test:
                error = self._test(staging, worker.name)
        except NewerFormatError:
            raise  # The worker has not failed, and a newer Anymo can go on with it.
        except (AnymoError, OSError) as failure:
            error = str(failure)
        staging.finish_worker(worker.name, error)
        return f"{worker.name} failed: {error}" if error else f"{worker.name} finished"

    def _drive_all(self, staging: Staging, workers: list[Worker]) -> None:
        remaining = workers[::-1]
        results: SimpleQueue[str | BaseException] = SimpleQueue()
        for _ in range(min(self._parallel, len(workers))):
            # Daemon threads, so that Ctrl-C need not wait for a reply. The runs can be resumed.
            threading.Thread(
                target=self._drive_remaining, args=(staging, remaining, results), daemon=True
            ).start()
        errors = []
        try:
            for done in range(1, len(workers) + 1):
                result = results.get()
                if isinstance(result, BaseException):
                    errors.append(result)
                else:
                    self._tell(f"[{done}/{len(workers)}] {result}")
        finally:
            remaining.clear()  # After an interruption, no thread starts another worker.
        if errors:
            raise errors[0]

    def _drive_remaining(
        self, staging: Staging, remaining: list[Worker], results: SimpleQueue[str | BaseException]
    ) -> None:
        """One thread's work: take workers from the shared list until it is empty."""
        while True:
            try:
                worker = remaining.pop()
            except IndexError:
                return
            try:
                results.put(self._drive(staging, worker))
            except BaseException as error:  # noqa: BLE001 - raised again by the caller.
                results.put(error)
