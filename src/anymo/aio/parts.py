"""What an `AsyncWorkspace` hands out. Each class names the calls of its synchronous one."""

from anymo.aio.wrapping import Wrapper, awaited, awaited_as, streamed
from anymo.isolation.overlay import Overlay
from anymo.isolation.transaction import Transaction
from anymo.log.runs.api import POLL_SECONDS, Run, Runs
from anymo.memory.api import Memory
from anymo.users.api import User, Users
from anymo.users.memory import UserMemory


class AsyncMemory(Wrapper[Memory]):
    """`Workspace.memory`, awaited."""

    save = awaited(Memory.save)
    propose = awaited(Memory.propose)
    propose_removal = awaited(Memory.propose_removal)
    get = awaited(Memory.get)
    list = awaited(Memory.list)
    history = awaited(Memory.history)
    pending = awaited(Memory.pending)
    approve = awaited(Memory.approve)
    reject = awaited(Memory.reject)
    decide = awaited(Memory.decide)
    move = awaited(Memory.move)
    undo = awaited(Memory.undo)
    forget = awaited(Memory.forget)
    share = awaited(Memory.share)
    unshare = awaited(Memory.unshare)
    import_folder = awaited(Memory.import_folder)
    check = awaited(Memory.check)
    keep = awaited(Memory.keep)
    status = awaited(Memory.status)


class AsyncRun(Wrapper[Run]):
    """A `Run`, awaited."""

    @property
    def id(self) -> str:
        """The run's full id."""
        return self.sync.id

    append = awaited(Run.append)
    append_batch = awaited(Run.append_batch)
    correct = awaited(Run.correct)
    complete = awaited(Run.complete)
    fail = awaited(Run.fail)
    add_artifact = awaited(Run.add_artifact)


class AsyncRuns(Wrapper[Runs]):
    """`Workspace.runs`, awaited. `stream` is for `async for`."""

    start = awaited_as(AsyncRun, Runs.start)
    get = awaited_as(AsyncRun, Runs.get)
    stream = streamed(Runs.stream, poll=Runs.poll, pause_seconds=POLL_SECONDS)
    list = awaited(Runs.list)
    summary = awaited(Runs.summary)
    events = awaited(Runs.events)
    replay = awaited(Runs.replay)
    read_artifact = awaited(Runs.read_artifact)
    forget = awaited(Runs.forget)


class AsyncOverlay(Wrapper[Overlay]):
    """A worker's `Overlay`, awaited."""

    @property
    def worker(self) -> str:
        """The worker's name."""
        return self.sync.worker

    read = awaited(Overlay.read)
    read_bytes = awaited(Overlay.read_bytes)
    write = awaited(Overlay.write)
    edit = awaited(Overlay.edit)
    delete = awaited(Overlay.delete)
    names_in = awaited(Overlay.names_in)


class AsyncTransaction(Wrapper[Transaction]):
    """A `Transaction`, awaited."""

    @property
    def id(self) -> str:
        """The id of the transaction's run in the log."""
        return self.sync.id

    overlay = awaited_as(AsyncOverlay, Transaction.overlay)
    status = awaited(Transaction.status)
    merge = awaited(Transaction.merge)
    review = awaited(Transaction.review)
    preview = awaited(Transaction.preview)
    approve = awaited(Transaction.approve)
    discard = awaited(Transaction.discard)


class AsyncUserMemory(Wrapper[UserMemory]):
    """`User.memory`, awaited."""

    save = awaited(UserMemory.save)
    propose = awaited(UserMemory.propose)
    propose_removal = awaited(UserMemory.propose_removal)
    get = awaited(UserMemory.get)
    list = awaited(UserMemory.list)
    history = awaited(UserMemory.history)
    pending = awaited(UserMemory.pending)
    approve = awaited(UserMemory.approve)
    reject = awaited(UserMemory.reject)
    decide = awaited(UserMemory.decide)
    undo = awaited(UserMemory.undo)
    forget = awaited(UserMemory.forget)


class AsyncUser(Wrapper[User]):
    """A `User`, awaited."""

    @property
    def id(self) -> str:
        """The application's name for the person."""
        return self.sync.id

    @property
    def memory(self) -> AsyncUserMemory:
        """Saves, proposes, reviews and reads their memory."""
        return AsyncUserMemory(self.sync.memory, self._threads)

    add = awaited(User.add)
    query = awaited(User.query)
    context_pack = awaited(User.context_pack)
    recall = awaited(User.recall)
    export = awaited(User.export)
    forget = awaited(User.forget)


class AsyncUsers(Wrapper[Users]):
    """`Workspace.users`, awaited."""

    list = awaited(Users.list)
    forget = awaited(Users.forget)
    import_mem0 = awaited(Users.import_mem0)
