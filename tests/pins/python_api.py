"""Lines for the Python API. Classes that no module exports are found from real results."""

import asyncio
import importlib
import inspect
from contextlib import suppress

from agent_support import add_provider
from scripted import Provider, call
from support import write

import anymo
from anymo import Agent, AsyncWorkspace, Sync, Workspace, errors
from anymo.sync.format.keys import Operator
from pins import arguments, fields

_ADAPTERS = ("mcp_tokens", "langgraph", "openai_agents", "anthropic")
# A pickle names these classes' modules, and calls their constructors with every field.
_PICKLED = ("anymo.Event", "anymo.Hit", "anymo.Item", "anymo.Pack", "Anchor", "Packet")
_PUBLIC_DUNDERS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
# For Anymo's own use, although their names have no underscore.
_INTERNAL = {
    "anymo.Event": {"foreign"},
    "AskedCall": {"is_a_repeat"},
    "anymo.Item": {
        "is_based_on",
        "says_the_same_as",
        "slot",
        "source_hash",
        "triggers",
        "outranks",
        "shared_as",
        "shared_since",
        "shared_version",
    },
    "anymo.Workspace": {"internals"},
    "anymo.User": {"internals"},
    "AuditEntry": {"payload", "stream", "type"},
    "Memory": {"is_held_back", "learn"},
    "Overlay": {"differs_from_disk", "resolve"},
    "Packet": {"focus"},
    "Proposal": {"against"},
    "Recalled": {"whole"},
    "Runs": {"counts", "poll"},
    "Users": {"internals"},
    "Verification": {"after"},
}


def lines(root):
    """Yield the lines of the Python API, using a new workspace in `root`."""
    yield from _errors()
    yield from _adapters()
    with Workspace.open(root) as ws:
        samples = _samples(ws) | _sync_samples(ws) | asyncio.run(async_samples(root))
        samples |= _agent_samples(root.parent / "agent")
        yield from arguments.of_function("python anymo.Agent()", Agent)
        yield from _exports(samples)
        for label, instances in samples.items():
            yield from _class(label, instances)
        yield from fields.of_result("python anymo.Workspace.status()", ws.status())
        yield from fields.of_result("python anymo.Workspace.index()", ws.index())
        yield from fields.of_result("python anymo.User.export()", ws.user("ann").export())
        yield from fields.of_result("python Memory.status()", ws.memory.status())


def public_names(label, instance):
    """Return the names that callers may use on an instance of the class with this label."""
    names = {name for name in dir(instance) if not name.startswith("_")}
    return names - _INTERNAL.get(label, set())


async def async_samples(root):
    """Return an instance of each async class, by label."""
    async with AsyncWorkspace.open(root) as ws:
        transaction = await ws.transaction()
        return {
            "anymo.AsyncWorkspace": [ws],
            "AsyncMemory": [ws.memory],
            "AsyncRuns": [ws.runs],
            "AsyncRun": [await ws.runs.start("Count the seals")],
            "AsyncTransaction": [transaction],
            "AsyncOverlay": [await transaction.overlay("editor")],
            "AsyncUsers": [ws.users],
            "AsyncUser": [ws.user("ann")],
            "AsyncUserMemory": [ws.user("ann").memory],
        }


def _agent_samples(root):
    root.mkdir()
    asked = []
    with Workspace.open(root) as ws, Provider() as model:
        add_provider(ws, model)
        model.script = [call("write_file", path="a.md", content="Hello"), "It is written."]
        agent = Agent(ws, approve=asked.append)
        paused = agent.run("Write a.md")
        outcomes = [paused, agent.resume(paused.run_id, approve=True), agent.run("Fail")]
    return {"anymo.Agent": [agent], "Outcome": outcomes, "AskedCall": asked}


def _exports(samples):
    for name in (*anymo.__all__, "__version__"):
        label = f"anymo.{name}"
        exported = getattr(anymo, name)
        yield f"python {label}"
        if inspect.isfunction(exported):
            yield from arguments.of_function(f"python {label}()", exported)
        elif inspect.isclass(exported) and issubclass(exported, Exception):
            assert exported is getattr(errors, name)
        elif label in samples:
            assert all(isinstance(each, exported) for each in samples[label])
        elif inspect.isclass(exported):
            yield from _members(label, exported)


def _errors():
    for name, error in inspect.getmembers(errors, inspect.isclass):
        if name.startswith("_") or not issubclass(error, errors.AnymoError):
            continue
        label = f"python anymo.errors.{name}"
        yield label
        # Every ancestor, since putting a new class between two breaks no `except`.
        for base in error.__mro__[1:]:
            if base not in (BaseException, object):
                yield f"{label} extends {base.__name__}"
        if inspect.isfunction(error.__init__):
            yield from arguments.of_function(f"{label}()", error)
        else:
            yield f"{label}()"
    for attribute in vars(errors.ThreatError("A message.")):
        yield f"python anymo.errors.ThreatError.{attribute}"


def _adapters():
    # Only the constructors: an adapter's methods are its framework's to define.
    for adapter in _ADAPTERS:
        module = importlib.import_module(f"anymo.integrations.{adapter}")
        for name in module.__all__:
            label = f"python {module.__name__}.{name}"
            yield label
            yield from arguments.of_function(f"{label}()", getattr(module, name))


def _class(label, instances):
    instance = instances[0]
    yield f"python {label}"
    if label in _PICKLED:
        kind = type(instance)
        yield f"python {label} pickles as {kind.__module__}.{kind.__qualname__}"
        yield from arguments.of_function(f"python {label}()", kind)
    yield from _members(label, instance)
    if hasattr(instance, "to_dict"):
        for each in instances:
            yield from fields.of_result(f"python {label}.to_dict()", each.to_dict())


def _members(label, instance):
    public = public_names(label, instance)
    for name in dir(instance):
        if name in _PUBLIC_DUNDERS:
            yield f"python {label}.{name}()"
        elif name not in public:
            continue
        elif inspect.isroutine(getattr(instance, name)):
            yield from arguments.of_function(f"python {label}.{name}()", getattr(instance, name))
        else:
            yield f"python {label}.{name}"


def _sync_samples(ws):
    key = Operator.new().secret_key
    store = ws.root.parent / "store"
    sync = Sync(ws, store, key=key)
    report = sync.run()
    questions = []
    write(ws.root.parent, {"laptop/README.md": "Another machine.\n"})
    with Workspace.open(ws.root.parent / "laptop") as laptop, suppress(errors.RefusedError):
        laptop.memory.save("animal", "The seal.")
        Sync(laptop, store, key=key, approve=questions.append).run()
    audit = sync.audit()
    return {
        "anymo.Sync": [sync],
        "SyncReport": [report],
        "SyncQuestion": questions,
        "Audit": [audit],
        "AuditEntry": audit.entries,
    }


def _samples(ws):
    """Return instances of each public class. The labels are ours, so a class may be renamed."""
    write(ws.root, {"walrus.md": "The walrus sleeps on the ice.\n", "logo.png": b"\0\1"})
    write(ws.root.parent, {"notes/tide.md": "The tide turns at noon.\n"})
    run = ws.runs.start("Count the walrus herd")
    event = run.append("message", {"speaker": "user", "text": "Never wake the walrus."})
    artifact = run.add_artifact("herd.md", "Forty walrus.")
    item = ws.memory.save("animal", "The walrus is our mascot.", run_id=run.id)
    ws.memory.propose("animal", "The seal is our mascot.", run_id=run.id)
    ws.memory.propose("mascot", "The big walrus is our mascot.")
    ws.memory.save("mistake", "Soon forgotten.")
    write(ws.root, {"herd.py": "def count_herd(): ..."})
    ws.memory.save("counting", "Ask count_herd() first.")
    write(ws.root, {"herd.py": "def tally(): ..."})
    checked = ws.memory.check()
    hits = ws.query("walrus")
    packs = [ws.context_pack("walrus"), ws.compact(run.id)]
    transaction = ws.transaction()
    overlay = transaction.overlay("editor")
    overlay.write("walrus.md", "The walrus is awake.\n")
    transaction.overlay("writer").write("seal.md", "A seal.\n")
    report = transaction.merge()
    failed_check = ws.verify("1:" + "0" * 64)
    user = ws.user("ann", approve=True)
    return {
        "anymo.Workspace": [ws],
        "anymo.User": [user],
        "UserMemory": [user.memory],
        "ImportedUsers": [ws.users.import_mem0([])],
        "Users": [ws.users],
        "Added": [user.add("I live in Bonn")],
        "anymo.Run": [run],
        "anymo.Event": [event],
        "anymo.Item": [item],
        "anymo.Hit": hits,
        "anymo.Pack": packs,
        "Anchor": hits[0].anchors,
        "Packet": packs[0].packets,
        "Memory": [ws.memory],
        "Proposal": ws.memory.pending(),
        "Recalled": ws.recall("anything"),
        "Checked": [checked],
        "Stale": checked.stale,
        "Imported": [ws.memory.import_folder(ws.root.parent / "notes")],
        "Forgotten": [ws.memory.forget("mistake")],
        "Runs": [ws.runs],
        "RunSummary": ws.runs.list(),
        "RunState": [ws.runs.replay(run.id)],
        "Artifact": [artifact],
        "Verification": [ws.verify(), failed_check],
        "Problem": [failed_check.problem],
        "Transaction": [transaction],
        "Overlay": [overlay],
        "MergeReport": [report],
        "WorkerReport": report.workers,
        "Review": [transaction.review("editor")],
    }
