"""One request, as a page or an action sees it."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request

from anymo.console.session import Notice, Session
from anymo.errors import InputError

_NOTICES_KEPT = 20
Row = TypeVar("Row")


class Page(msgspec.Struct, Generic[Row], frozen=True):
    rows: Sequence[Row]
    number: int
    earlier: str | None
    later: str | None


class PageRequest:
    def __init__(self, session: Session, request: Request, fields: QueryParams) -> None:
        self.session, self.workspace, self.parts = session, session.workspace, session.parts
        self.path, self.named, self.fields = request.url.path, request.path_params, fields
        self.version = session.version()  # Before any read, so that no change is missed.

    def get(self, name: str) -> str:
        return self.fields.get(name, "").replace("\r\n", "\n")

    def number(self, name: str, default: int) -> int:
        if not re.fullmatch(r"[0-9]{0,9}", text := self.get(name).strip()):
            raise InputError(f"`{name}` takes a whole number.")
        return int(text or default)

    def link(self, **changes: object) -> str:
        """This page with other parameters. None removes one."""
        dropped = ("token", "notice", *changes)
        kept = [pair for pair in self.fields.multi_items() if pair[0] not in dropped and pair[1]]
        query = urlencode([*kept, *(pair for pair in changes.items() if pair[1] is not None)])
        return self.path + f"?{query}" * bool(query)

    def page(
        self, rows: Callable[[int, int], Sequence[Row]], size: int, name: str = "page"
    ) -> Page[Row]:
        """`rows` takes how many to skip, and the most to give. Past the end is the first page."""
        number = max(self.number(name, 1), 1)
        if not (found := rows((number - 1) * size, size + 1)) and number > 1:
            number, found = 1, rows(0, size + 1)
        earlier = self.link(**{name: number - 1}) if number > 1 else None
        later = self.link(**{name: number + 1}) if len(found) > size else None
        return Page(found[:size], number, earlier, later)

    def page_of(self, rows: Sequence[Row], size: int, name: str = "page") -> Page[Row]:
        return self.page(lambda skip, most: rows[skip : skip + most], size, name)

    def way_back(self, notice: Notice | None) -> str:
        back = (notice and notice.goes_to) or self.get("back")
        back = back if re.fullmatch(r"/(?!/)[\w/?&=%+.~-]*", back, re.ASCII) else "/"
        if not notice:
            return back
        notices = self.session.notices
        notices[id := os.urandom(6).hex()] = notice
        for old in list(notices)[:-_NOTICES_KEPT]:
            notices.pop(old, None)
        return f"{back}{'&' if '?' in back else '?'}notice={id}"
