"""Durable appends, one commit each, beside raw SQLite, eventsourcing and LangGraph's saver."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import log
from speed import ANYMO
from targets import Row

from peers.harness import DRIVERS, expect, isolated, output, spread
from peers.installs import EVENTSOURCING, LANGGRAPH, installed

ROUNDS = 9
Payloads = list[dict[str, str]]


def anymo(folder: Path, payloads: Payloads) -> tuple[float, int]:
    measured = log.ours(folder, payloads)
    report = json.loads(output(ANYMO, "verify", "--json", "--workspace", folder))
    expect(report["events"] >= len(payloads), f"Anymo lost events: {report}")
    return measured


def peer(pin: str, driver: str, folder: Path, payloads: Payloads) -> tuple[float, int]:
    command = [*isolated(folder), installed(pin) / "bin/python", DRIVERS / driver, folder / "p.db"]
    took = float(output(*command, given=json.dumps(payloads)))
    return took, sum(path.stat().st_size for path in folder.glob("p.db*"))


def measure(data: Path) -> Iterator[Row]:
    payloads, rates, sizes = log.steps(), defaultdict(list), {}
    writers = {
        "Anymo": anymo,
        "raw SQLite": log.raw,
        "eventsourcing": partial(peer, EVENTSOURCING, "append_eventsourcing.py"),
        "LangGraph": partial(peer, LANGGRAPH, "append_langgraph.py"),
    }
    for name, write in [*writers.items()] * ROUNDS:
        with tempfile.TemporaryDirectory() as scratch:
            took, sizes[name] = write(Path(scratch), payloads)
        rates[name].append(len(payloads) / took)
    for name, each in rates.items():
        detail = f"{spread(each, ',.0f')}; {sizes[name] / 1e3:,.0f} KB on disk"
        yield Row(f"Durable appends a second: {name}", median(each), detail=detail)
    ours = median(rates.pop("Anymo"))
    for name, each in rates.items():
        floor = 0.8 if name == "raw SQLite" else None
        yield Row(f"Durable appends: Anymo / {name}", ours / median(each), at_least=floor)
