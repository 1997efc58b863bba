"""Usage: soak.py KILLS [MINUTES]. All fronts on one workspace, through kills and faults."""

import json
import os
import random
import re
import resource
import select
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from actors import DOOMED, KEPT, Actor

from anymo import AnymoError, Workspace
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator

# Each role with its mean life in seconds, which lets it finish some of its work.
LIVES = {"save": 0.1, "review": 0.15, "hook": 0.1, "query": 0.25, "forget": 1, "mcp": 1, "sync": 2}
LIVES |= {"lock": 2, "prune": 2, "restore": 2}
FAULTY = 0.2  # The share of processes whose writes fail past some size.


class Soak:
    def __init__(self, top):
        self.top, self.chance = top, random.Random(0)
        self.told, self.counts, self.memory = defaultdict(list), Counter(), []
        self._reading, self._writing = os.pipe()
        self._partial = b""
        for name in ("main", "second", "third"):
            (top / name).mkdir()
        (top / "forgotten").touch()
        with Workspace.open(top / "main") as ws:
            ws.memory.save("first", KEPT)
            Engine(ws, Operator.load()).sync(str(top / "store"))
        for role in LIVES.keys() - {
            "mcp",
            "lock",
        }:  # So that no fork spends its life warming up.
            getattr(Actor(top, self.chance, lambda *_: None), role)()

    def run(self, kills, deadline):
        steady = self._start("mcp", is_steady=True)
        living = {role: self._start(role) for role in LIVES}
        while (self.counts["kills"] < kills or self._unfinished()) and time.monotonic() < deadline:
            role = min(living, key=lambda role: living[role][1])
            self._listen(living[role][1])
            self._kill(living[role][0])
            self.counts["kills"] += 1
            living[role] = self._start(role)
        for pid, _ in (steady, *living.values()):
            self._kill(pid)
        self._listen(time.monotonic() + 0.1)

    def _unfinished(self):
        return [role for role in LIVES if not self.counts[f"done {role}"]]

    def problems(self):
        yield from (" ".join(told) for told in self.told["broken"])
        yield from (f"no {role} ever ended" for role in self._unfinished())
        for name in ("main", "second", "main"):
            with Workspace.open(self.top / name) as ws:
                Engine(ws, Operator.load()).sync(str(self.top / "store"))
        for name in ("main", "second"):
            with Workspace.open(self.top / name) as ws:
                yield from (f"{name}: {problem}" for problem in self._problems_in(ws, name))

    def _problems_in(self, ws, name):
        if not (verification := ws.verify()).ok:
            yield str(verification.problem)
        histories = [ws.memory.history(f"key{n}", proposals=True) for n in range(100)]
        statuses = {item.id: item.status for history in histories for item in history}
        for _, id in self.told["memory"]:
            if statuses.get(id) not in ("approved", "superseded"):
                yield f"the approved revision {id} is {statuses.get(id, 'lost')}"
        for item in ws.memory.list():
            if item.value not in (ws.root / ".anymo/memory" / item.path).read_text():
                yield f"the file of {item.key} is behind"
        files = filter(Path.is_file, (ws.root / ".anymo").rglob("*"))
        stored = b"\n".join(file.read_bytes() for file in files).decode("latin-1")
        left = set(re.findall(rf"{DOOMED}\d+", stored))
        yield from (
            f"{gone} is still on disk" for (gone,) in self.told["forgotten"] if gone in left
        )
        if name == "main":
            said = {*re.findall(rf"{KEPT}\d+", repr([*ws.internals.log.read(types=["message"])]))}
            yield from (f"{word} is lost" for (word,) in self.told["said"] if word not in said)
            yield from (f"{id} is lost" for _, id in self.told["proposal"] if id not in statuses)

    def _start(self, role, is_steady=False):
        seed, is_faulty = self.chance.random(), self.chance.random() < FAULTY and not is_steady
        if not (pid := os.fork()):
            try:
                os.setpgid(0, 0)
                self._live(role, random.Random(seed), is_faulty, is_steady)
            finally:
                os._exit(0)
        os.setpgid(pid, pid)
        # On a slow machine a role lives longer and longer, until it has finished once.
        life = LIVES[role] * (1 + (role in self._unfinished()) * self.counts["kills"] / 100)
        return pid, time.monotonic() + self.chance.expovariate(1 / life)

    def _live(self, role, chance, is_faulty, is_steady):
        def tell(*words):
            os.write(self._writing, json.dumps(words).encode() + b"\n")

        actor = Actor(self.top, chance, tell)
        if is_faulty:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(2 ** chance.uniform(6, 23)), -1))
        while True:
            try:
                getattr(actor, role)()
                tell("done", role)
            except (AnymoError, OSError) as error:
                # A hook records first. It gives up only if memory's own view stays locked.
                is_expected = is_faulty or (role == "hook" and "locked" in str(error))
                tell("failed" if is_expected else "broken", role, str(error)[:1000])
                time.sleep(0.05)
            except Exception:  # noqa: BLE001
                tell("broken", role, traceback.format_exc()[-1500:])
                return
            if is_steady:
                pages = Path(f"/proc/{actor.client.pid}/statm").read_text().split()[1]
                tell("resident", int(pages) * resource.getpagesize() / 1e6)
                time.sleep(0.3)

    def _kill(self, pid):
        os.kill(pid, signal.SIGKILL)  # First, or it could see its server end.
        os.killpg(pid, signal.SIGKILL)
        os.waitpid(pid, 0)

    def _listen(self, until):
        while select.select([self._reading], [], [], max(until - time.monotonic(), 0))[0]:
            *lines, self._partial = (self._partial + os.read(self._reading, 1 << 16)).split(b"\n")
            for kind, *words in map(json.loads, lines):
                self.told[kind].append(words)
                self.counts[f"{kind} {words[0]}" if kind == "done" else kind] += 1
                if kind == "forgotten":
                    with open(self.top / "forgotten", "a") as file:
                        file.write(f"{words[0]}\n")
            if time.monotonic() > until:
                return


def main(kills, minutes=20):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as top:
        os.environ |= {"HOME": top, "ANYMO_OPERATOR_KEY": Operator.new().secret_key}
        os.environ["ANYMO_ACTOR"] = "owner"  # An agent may start it.
        soak = Soak(Path(top))
        soak.run(int(kills), started + 60 * float(minutes))
        problems = [*soak.problems()]
    sizes = [size for (size,) in soak.told["resident"]]
    quarters = [round(sizes[len(sizes) * n // 4 - 1]) for n in range(1, 5)] if sizes[3:] else [0]
    if quarters[-1] > 1.25 * quarters[0]:
        problems.append("The server's memory grew.")
    seconds = round(time.monotonic() - started)
    report = {"seconds": seconds, "server MB": quarters, **dict(sorted(soak.counts.items()))}
    print(json.dumps(report | {"problems": [*dict.fromkeys(problems)][:20]}, indent=1))
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
