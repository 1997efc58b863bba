"""Runs in eventsourcing's environment: saves one event for each payload, and prints the time."""

import json
import sys
import time

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event


class Run(Aggregate):
    @event("Noted")
    def note(self, text: str) -> None:
        self.last = text


payloads = json.load(sys.stdin)
app = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": sys.argv[1]})
# It has no setting for these, but one thread is always lent this same connection.
with app.factory.datastore.get_connection(commit=True) as connection:
    connection.cursor().execute("PRAGMA synchronous = FULL")
    connection.cursor().execute("PRAGMA fullfsync = ON")
app.save(run := Run())
started = time.perf_counter()
for payload in payloads:
    run.note(payload["text"])
    app.save(run)
print(time.perf_counter() - started)
stored = app.repository.get(run.id)
assert (stored.version, stored.last) == (len(payloads) + 1, payloads[-1]["text"])
app.close()
