"""Several tasks on the built-in loop, each in an overlay of one transaction."""

import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from anymo.agent.external_runtime import Bridge
from anymo.agent.models.failover import Connect
from anymo.agent.owner import Options
from anymo.agent.runner import Runner, sole_driver
from anymo.errors import AnymoError, InputError
from anymo.isolation.findings import MergeReport
from anymo.isolation.staging import Staging
from anymo.isolation.transaction import Transaction
from anymo.isolation.workers import Worker
from anymo.workspace import Workspace

MAX_TASKS, MAX_PARALLEL = 10_000, 64
_GATED = "swarm.gated"


class _Unattended:
    """A worker's owner. Only a call of unknown outcome asks, and the model can check on that."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._told = tell, {""}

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

    def decide(self, details: str, question: str) -> bool:
        return False


class Swarm:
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
        self._workspace, self._tell, self._parallel = workspace, tell, parallel
        self._runner = Runner(workspace, _Unattended(tell), options, connect)
        self._gate = Bridge(workspace, tell).gate() if test else None

    def run(self, tasks: Sequence[str]) -> MergeReport:
        if not 0 < len(tasks) <= MAX_TASKS:
            raise InputError(f"A swarm takes 1 to {MAX_TASKS:,} tasks.")
        self._runner.check(tasks)
        staging = self._workspace.internals.open_staging(
            f"Swarm of {len(tasks):,}: {tasks[0][:200]}"
        )
        self._tell(f"Swarm {staging.run.id[:12]}")
        self._keep_gate(staging)
        for number, task in enumerate(tasks, 1):
            name = f"worker-{number}"
            run = self._runner.add_worker(task, staging.run.id, name)
            staging.start_worker(name, task, run.id)
        return self.resume(staging)

    def resume(self, staging: Staging) -> MergeReport:
        """Drive the workers that have not finished or have failed, and then merge."""
        transaction = Transaction(staging)
        with sole_driver(self._workspace, transaction.id):
            self._keep_gate(staging)
            with staging.reading() as workers:
                left = [w for w in workers.all.values() if w.run_id and (w.is_running or w.error)]
            self._each(left, lambda worker: self._drive(staging, worker))
            return transaction.merge()

    def _keep_gate(self, staging: Staging) -> None:
        """Once asked for, the test holds for the whole swarm."""
        if any(self._workspace.internals.log.read(staging.run.id, types=[_GATED])):
            self._gate = self._gate or Bridge(self._workspace, self._tell).gate()
        elif self._gate:
            staging.run.append(_GATED, {})

    def _drive(self, staging: Staging, worker: Worker) -> str:
        overlay, run_id = Transaction(staging).overlay(worker.name), str(worker.run_id)
        if worker.error:
            staging.start_worker(worker.name, str(worker.task), run_id)
        try:
            error = self._runner.resume(run_id, overlay).error
            error = error or (self._gate and self._gate(staging, worker.name))
        except (AnymoError, OSError) as failure:
            error = str(failure)
        staging.finish_worker(worker.name, error)
        return f"{worker.name} failed: {error}" if error else f"{worker.name} finished"

    def _each(self, workers: list[Worker], work: Callable[[Worker], str]) -> None:
        """Daemon threads, so that Ctrl-C need not wait for a reply. The runs can be resumed."""
        remaining = workers[::-1]
        results: SimpleQueue[str | BaseException] = SimpleQueue()

        def take_turns() -> None:
            while True:
                try:
                    worker = remaining.pop()
                except IndexError:
                    return
                try:
                    results.put(work(worker))
                except BaseException as error:  # noqa: BLE001 - raised again by the caller.
                    results.put(error)

        for _ in range(min(self._parallel, len(workers))):
            threading.Thread(target=take_turns, daemon=True).start()
        faults = []
        try:
            for done in range(1, len(workers) + 1):
                if isinstance(result := results.get(), BaseException):
                    faults.append(result)
                else:
                    self._tell(f"[{done}/{len(workers)}] {result}")
        finally:
            remaining.clear()
        if faults:
            raise faults[0]
