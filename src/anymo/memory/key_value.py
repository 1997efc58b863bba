"""Memory as a framework's store uses it: keys under a prefix, set and deleted in one step."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from anymo.memory.api import threat_in
from anymo.memory.items import Content, Item, Slot, checked, checked_slot
from anymo.memory.store.database import MemoryDatabase
from anymo.memory.store.file_mirror import Folder
from anymo.memory.store.view import MemoryView
from anymo.memory.store.writer import MemoryWriter
from anymo.safety.actor import is_agent
from anymo.safety.threats import refuse_threats

Latest = Callable[[Slot], str | None]


class KeyValueMemory:
    def __init__(self, access: MemoryDatabase, *, approve: bool) -> None:
        self._access, self._approve = access, approve
        self._proposed: dict[Slot, str] = {}

    def under(self, namespace: str, prefix: str, *, exactly: bool = False) -> list[Item]:
        """The approved items whose keys start so, by key. `created` is when the key was."""
        sql = """JOIN current USING (id) WHERE namespace = ?1
            AND key BETWEEN ?2 AND ?2 || iif(?3, '', char(1114111)) ORDER BY key"""

        def find(ledger: MemoryView) -> list[Item]:
            items = [*ledger.where(sql, namespace, prefix, exactly)]
            return [replace(item, created=_first_held(ledger, item)) for item in items]

        return [item for item in self._access.read(find) if not threat_in(item)]

    def write(self, values: Mapping[Slot, str | None]) -> list[Item]:
        """None deletes. Returns the revisions that now hold or wait."""
        return self.change(lambda _: values)

    def change(self, values: Callable[[Latest], Mapping[Slot, str | None]]) -> list[Item]:
        """The same, from the latest values. A proposal builds on this shelf's last one."""
        approved = self._approve and not is_agent()

        def work(desk: MemoryWriter, folder: Folder) -> list[Item]:
            def own(slot: Slot) -> Item | None:
                item = desk.ledger.revision(self._proposed.get(slot))
                return item if item and item.status == "proposed" else None

            def latest(slot: Slot) -> str | None:
                item = own(slot) or desk.ledger.item(slot)
                return item.value if item and not threat_in(item) else None

            ids: dict[Slot, str] = {}
            events: list[tuple[str, Any]] = []
            for slot, value in values(latest).items():
                new, held = (
                    folder.in_place_of_the_old(_content(slot, value)),
                    desk.ledger.item(slot),
                )
                replaced = mine if (mine := own(slot)) and mine.value != new.value else None
                events += [("memory.withdrawn", {"id": replaced.id})] if replaced else []
                waiting = [] if approved else desk.ledger.waiting_for(slot)
                # What would hold if all that waits were approved in order.
                last = [held, *(item for item in waiting if item != replaced)][-1]
                if (last and last.value) != new.value:
                    new = replace(new, description=held.description if held else "")
                    events.append(desk.draft(new, approved=approved, origin="agent"))
                    ids[slot] = events[-1][1]["id"]
                elif last:
                    ids[slot] = last.id
            desk.append(events)
            added = {payload["id"] for _, payload in events}
            self._proposed |= {slot: id for slot, id in ids.items() if id in added and not approved}
            return [*map(desk.reread, ids.values())]

        return self._access.write(work)


def _content(slot: Slot, value: str | None) -> Content:
    namespace, key = checked_slot(slot[1], slot[0])
    content = Content(namespace=namespace, key=key, value=value)
    if value is not None:
        refuse_threats((content := checked(content)).text)
    return content


def _first_held(ledger: MemoryView, item: Item) -> datetime:
    first = "SELECT id FROM timeline WHERE namespace = ? AND key = ? ORDER BY seq LIMIT 1"
    return (ledger.first(f"WHERE id = ({first})", *item.slot) or item).created
