"""One request, as a page or an action sees it."""

import re
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request

from anymo.console.session import Notice, Session
from anymo.errors import InputError

_is_own_address = re.compile(r"/(?!/)[\w/?&=%+.~-]*", re.ASCII).fullmatch
Row = TypeVar("Row")


class Page(msgspec.Struct, Generic[Row], frozen=True):
    """One page of a long list, with links to the pages before and after it."""

    rows: Sequence[Row]
    number: int
    earlier: str | None
    later: str | None


class PageRequest:
    """The fields of one request, which are its query or its form, and the session it is in."""

    def __init__(self, session: Session, request: Request, fields: QueryParams) -> None:
        self.session = session
        self.workspace = session.workspace
        self.internals = session.internals
        self.path = request.url.path
        self.path_params = request.path_params
        self.fields = fields
        self.version = session.version()  # Before any read, so that no change is missed.

    def get(self, name: str) -> str:
        """Return a field's text with Unix line ends. A missing field is empty."""
        return self.fields.get(name, "").replace("\r\n", "\n")

    def number(self, name: str, default: int) -> int:
        """Return a field as a whole number, or `default` if it is empty."""
        text = self.get(name).strip()
        if not re.fullmatch(r"[0-9]{0,9}", text):
            raise InputError(f"`{name}` takes a whole number.")
        return int(text) if text else default

    def link(self, **changes: object) -> str:
        """Return this page's address with some parameters changed. None removes one."""
        dropped = ("token", "notice", *changes)
        fields = self.fields.multi_items()
        kept = [(name, value) for name, value in fields if value and name not in dropped]
        added = [(name, value) for name, value in changes.items() if value is not None]
        query = urlencode([*kept, *added])
        return f"{self.path}?{query}" if query else self.path

    def page(
        self, rows: Callable[[int, int], Sequence[Row]], size: int, name: str = "page"
    ) -> Page[Row]:
        """Fetch the page whose number is in the field `name`, or the first if it has no rows.

        `rows` takes how many rows to skip, and the most to return.
        """
        number = max(self.number(name, 1), 1)
        found = rows((number - 1) * size, size + 1)  # One more tells whether a next page exists.
        if not found and number > 1:
            number = 1
            found = rows(0, size + 1)
        return Page(
            rows=found[:size],
            number=number,
            earlier=self.link(**{name: number - 1}) if number > 1 else None,
            later=self.link(**{name: number + 1}) if len(found) > size else None,
        )

    def numbered_page(self, rows: Sequence[Row], number: int, *, of: int) -> Page[Row]:
        """Make one of a known number of pages. Its links drop `seq`, which would lead back here."""
        return Page(
            rows=rows,
            number=number,
            earlier=self.link(page=number - 1, seq=None) if number > 1 else None,
            later=self.link(page=number + 1, seq=None) if number < of else None,
        )

    def page_of(self, rows: Sequence[Row], size: int, name: str = "page") -> Page[Row]:
        """Do what `page` does, for a list that is already in memory."""
        return self.page(lambda skip, most: rows[skip : skip + most], size, name)

    def address_after_action(self, notice: Notice | None) -> str:
        """Return where the browser goes next, and keep the notice for that page to show."""
        address = notice.goes_to if notice and notice.goes_to else self.get("back")
        if not _is_own_address(address):
            address = "/"
        if not notice:
            return address
        separator = "&" if "?" in address else "?"
        return f"{address}{separator}notice={self.session.keep_notice(notice)}"
