"""What the soak's processes do until they are killed. Each tells what it was promised."""

import io
import json
import os
import re
import sys
import time
import traceback
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta

from anymo import Workspace
from anymo.agent.proposals import MOST_WAITING
from anymo.errors import ConflictError, NotFoundError
from anymo.integrations import mcp_server
from anymo.integrations.coding_agents import hook_process
from anymo.integrations.mcp_projects import Projects
from anymo.log.restoring import Restore
from anymo.log.runs import pruning
from anymo.storage import sqlite
from anymo.storage.layout import StateFolder
from anymo.storage.sites import find_site
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator

# A word's start tells its fate: kept, never approved, or to be forgotten.
KEPT, UNAPPROVED, DOOMED = "keptword", "unapprovedword", "doomedword"


class Broken(Exception):
    """A promise was not kept."""


def word(kind):
    return kind + str(int.from_bytes(os.urandom(6)))


class McpClient:
    """Speaks to a real server, which is a fork of this process."""

    def __init__(self, root):
        (requests, to_server), (from_server, replies) = os.pipe(), os.pipe()
        if not (pid := os.fork()):
            try:
                os.dup2(requests, 0)
                os.dup2(replies, 1)
                os.close(to_server)
                projects = Projects(find_site(root, None), lambda _: Workspace.open(root))
                mcp_server.serve(projects, mcp_server.Offer(allow_propose=True), user=None)
            except Exception:  # noqa: BLE001
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(requests)
        os.close(replies)
        self.pid, self._in, self._out = pid, os.fdopen(from_server), os.fdopen(to_server, "w", 1)
        client = {"name": "soak", "version": "1"}
        self._ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self._out)

    def call(self, tool, **arguments):
        result = self._ask("tools/call", name=f"anymo_{tool}", arguments=arguments)
        if result.get("isError"):
            raise OSError(result["content"][0]["text"])
        return result["content"][0]["text"]

    def _ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self._out)
        if not (reply := self._in.readline()):
            raise OSError("The server ended.")
        return json.loads(reply)["result"]


class Actor:
    def __init__(self, top, chance, tell):
        self.top, self.root, self.chance, self.tell = top, top / "main", chance, tell
        self.client = None

    def save(self):
        with Workspace.open(self.root) as ws:
            for _ in range(3):
                item = ws.memory.save(f"key{self.chance.randrange(100)}", f"topic {word(KEPT)}")
                self.tell("memory", item.key, item.id)

    def review(self):
        with Workspace.open(self.root) as ws, suppress(ConflictError, NotFoundError):
            ws.memory.propose(f"key{self.chance.randrange(100)}", f"topic {word(KEPT)}")
            for item in (proposal.item for proposal in ws.memory.pending()[:10]):
                if KEPT in (item.value or ""):
                    self.tell("memory", item.key, ws.memory.approve(item.id).id)
                elif item.origin == "agent" and UNAPPROVED in item.value:
                    ws.memory.reject(item.id)
                else:
                    raise Broken(f"Nobody proposed {item}")

    def forget(self):
        """What an earlier process left, so that others have had time to index and sync it."""
        with Workspace.open(self.root) as ws, suppress(NotFoundError):
            for item in ws.memory.list(namespace="workspace"):
                ws.memory.forget(item.key, namespace="workspace")
                self.tell("forgotten", item.key)
            if runs := [run for run in ws.runs.list(30) if DOOMED in (run.task or "")]:
                ws.runs.forget(runs[-1].id)
                self.tell("forgotten", runs[-1].task.split()[-1])
            ws.memory.save(key := word(DOOMED), f"topic {key}", namespace="workspace")
            ws.runs.start(f"topic {word(DOOMED)}")

    def hook(self):
        gone, said = self._forgotten(), word(KEPT)
        name = self.chance.choice(["UserPromptSubmit"] * 5 + ["SessionStart"])
        prompt = f"topic {said} {' '.join(gone[-2:])}".replace(DOOMED, "")
        event = {"hook_event_name": name, "session_id": f"s{self.chance.randrange(20)}"}
        sys.stdin = io.TextIOWrapper(io.BytesIO(json.dumps(event | {"prompt": prompt}).encode()))
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
            hook_process.run(["--workspace", str(self.root)])
        sys.stdin = sys.__stdin__
        self._check(out.getvalue(), gone)
        if errors.getvalue():
            raise OSError(errors.getvalue())
        if name == "UserPromptSubmit":
            self.tell("said", said)

    def query(self):
        gone = self._forgotten()
        with Workspace.open(self.root) as ws:
            text = " ".join(["topic", *gone[-3:]])
            found = [each.snippet for each in (*ws.query(text), *ws.context_pack(text).packets)]
            self._check(repr([found, ws.prefix(), ws.memory.list()]), gone)

    def mcp(self):
        self.client = self.client or McpClient(self.root)
        gone = self._forgotten()
        self._propose(f"key{self.chance.randrange(100)}")
        text = " ".join([UNAPPROVED, DOOMED, *gone[-3:]])
        hits = json.loads(self.client.call("query", query=text))["results"]
        self._check(repr([hit["snippet"] for hit in hits]) + self.client.call("memory"), gone)

    def sync(self):
        """The second machine only receives, and could still bring back what was forgotten."""
        with Workspace.open(self.top / self.chance.choice(["main", "second"])) as ws:
            Engine(ws, Operator.load()).sync(str(self.top / "store"))

    def lock(self):
        """Hold one of the locks that a hook meets, for longer than it waits for the log."""
        name = self.chance.choice(["events.db", "memory.lock", "query/history.db"])
        with sqlite.translating_errors(path := self.root / ".anymo" / name):
            path.parent.mkdir(exist_ok=True)
            with closing(sqlite.connect(path)) as db, sqlite.transaction(db):
                self.tell("locked", name)
                time.sleep(0.6)
        self.tell("done", "lock")
        time.sleep(2)

    def prune(self):
        with Workspace.open(self.root) as ws:
            parts, gone = ws.internals, word(DOOMED)
            started = [("run.created", {"task": "old"}), ("note", {"text": f"topic {gone}"})]
            parts.log.append(os.urandom(10).hex(), started, times=[1, 1])
            cited = parts.memory.cited_events()
            runs = pruning.old_runs(parts.log, timedelta(days=90), cited)
            pruning.prune(parts.log, parts.artifacts, parts.eraser, runs, cited)
            self.tell("forgotten", gone)

    def restore(self):
        """A backup is taken while all the others write, and replaces a third workspace's log."""
        with Workspace.open(self.root) as ws:
            ws.backup(self.top / "backup")
        Restore(StateFolder(self.top / "third", create=True), self.top / "backup").run()
        with Workspace.open(self.top / "third") as ws:
            if not (ws.verify().ok and ws.memory.get("first")):
                raise Broken("The restored workspace is not whole.")

    def _propose(self, key):
        try:
            item = json.loads(self.client.call("memory_propose", key=key, value=word(UNAPPROVED)))
        except OSError as error:
            # The steady server outruns the reviewer, and so meets the limit of a conversation.
            if f"{MOST_WAITING} proposals from this conversation wait" not in str(error):
                raise
            self.tell("refused", key)
        else:
            self.tell("proposal", key, item["id"])

    def _forgotten(self):
        return (self.top / "forgotten").read_text().split()

    def _check(self, served, gone):
        if UNAPPROVED in served:
            raise Broken(f"A proposal was served: {served[:500]}")
        if back := set(re.findall(rf"{DOOMED}\d+", served)).intersection(gone):
            raise Broken(f"{back} was forgotten, and served")
