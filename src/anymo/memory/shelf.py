"""Memory as a framework's store uses it: keys under a prefix, set and deleted in one step."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from anymo.memory.access import Access
from anymo.memory.api import threat_in
from anymo.memory.desk import Desk
from anymo.memory.folder import Folder
from anymo.memory.items import Content, Item, Slot, checked, checked_slot
from anymo.memory.ledger import Ledger
from anymo.safety.actor import is_agent
from anymo.safety.threats import refuse_threats


class Shelf:
    def __init__(self, access: Access, *, approve: bool) -> None:
        self._access, self._approve = access, approve

    def under(self, namespace: str, prefix: str, *, exactly: bool = False) -> list[Item]:
        """The approved items whose keys start so, by key. `created` is when the key was."""
        sql = """JOIN current USING (id) WHERE namespace = ?1
            AND key BETWEEN ?2 AND ?2 || iif(?3, '', char(1114111)) ORDER BY key"""

        def find(ledger: Ledger) -> list[Item]:
            items = [*ledger.where(sql, namespace, prefix, exactly)]
            return [replace(item, created=_first_held(ledger, item)) for item in items]

        return [item for item in self._access.read(find) if not threat_in(item)]

    def write(self, values: Mapping[Slot, str | None]) -> list[Item]:
        """None deletes. Returns the revisions that now hold or wait."""
        contents = [_content(slot, value) for slot, value in values.items()]
        approved = self._approve and not is_agent()

        def work(desk: Desk, folder: Folder) -> list[Item]:
            ids: list[str] = []
            events: list[tuple[str, Any]] = []
            for new in map(folder.in_place_of_the_old, contents):
                held = desk.ledger.item(new.slot)
                waiting = [] if approved else desk.ledger.waiting_for(new.slot)
                if same := [i for i in (held, *waiting) if i and i.value == new.value]:
                    ids.append(same[0].id)
                elif held or new.value is not None:
                    new = replace(new, description=held.description if held else "")
                    events.append(desk.draft(new, approved=approved, origin="agent"))
                    ids.append(events[-1][1]["id"])
            desk.append(events)
            return [*map(desk.reread, ids)]

        return self._access.write(work)


def _content(slot: Slot, value: str | None) -> Content:
    namespace, key = checked_slot(slot[1], slot[0])
    content = Content(namespace=namespace, key=key, value=value)
    if value is not None:
        refuse_threats((content := checked(content)).text)
    return content


def _first_held(ledger: Ledger, item: Item) -> datetime:
    first = "SELECT id FROM timeline WHERE namespace = ? AND key = ? ORDER BY seq LIMIT 1"
    return (ledger.first(f"WHERE id = ({first})", *item.slot) or item).created
