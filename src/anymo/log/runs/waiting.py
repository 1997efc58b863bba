"""Finds the approvals that wait in a whole log, without replaying the runs that have ended."""

from anymo.log.events import Log
from anymo.log.runs.status_view import REQUEST_TYPES, Request, requests_in

_ENDINGS = ("run.completed", "run.failed")


def waiting_requests(log: Log) -> list[Request]:
    """List the approvals that this operator's runs wait for, newest first."""
    asked = log.store.read(types=["approval.requested"], own=True)
    run_ids = {record.stream for record in asked if record.erased_by is None}
    requests = []
    for id in run_ids:
        last = log.store.last(id)
        if last and last.type not in _ENDINGS:
            requests += requests_in(list(log.read(id, types=REQUEST_TYPES)))
    return sorted(requests, key=lambda request: request.event.position, reverse=True)
