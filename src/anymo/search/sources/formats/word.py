"""Reads a Word file by page, or by heading if it does not say where its pages end."""

import re
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from anymo.search.sources.formats.kinds import DAMAGED, Section, SkippedError, with_text
from anymo.search.sources.formats.office_archive import OfficeArchive, attribute
from anymo.search.sources.formats.office_text import (
    PAGE_BREAK,
    TOP_OF_A_PAGE,
    blocks_in,
    text_in,
    text_of,
    without_pages,
)

_BREAK_BY_LAYOUT = "\x1c"  # A paragraph or a section is set to start a new page.
_MARK = re.compile(f"([{PAGE_BREAK}{TOP_OF_A_PAGE}{_BREAK_BY_LAYOUT}])")
_LINES_OF_A_PAGE = 50
_CHARACTERS_OF_A_LINE = 90
_PARTS_BESIDE_THE_BODY = {
    "headers and footers": ("header", "footer"),
    "footnotes": ("footnotes",),
    "endnotes": ("endnotes",),
    "comments": ("comments",),
    "diagrams": ("diagramData", "chart"),
}


def read_word(data: bytes) -> list[Section]:
    """Return the body's text, and then that of the headers, notes, comments and diagrams."""
    archive = OfficeArchive(data)
    main = archive.main_part()
    body = archive.xml(main).find("body")
    if body is None:
        raise SkippedError(DAMAGED)
    pages = _pages(body)
    # Word marks where pages ended when it saved the file. Other programs do not.
    is_laid_out = body.find(".//lastRenderedPageBreak") is not None
    are_marks_enough = is_laid_out or all(map(_fits_a_page, pages))
    if are_marks_enough and len(pages) >= _stated_page_count(archive):
        sections = [(f"page {number}", page) for number, page in enumerate(pages, 1)]
    else:
        sections = list(_by_heading(body, _heading_styles(archive, main)))
    for name, kinds in _PARTS_BESIDE_THE_BODY.items():
        distinct = dict.fromkeys(map(text_in, archive.linked_xml(main, *kinds)))
        sections.append((name, "\n".join(distinct)))
    return with_text(sections)


def _pages(body: Element) -> list[str]:
    pages: list[list[str]] = [[]]
    last_mark = PAGE_BREAK
    for piece in _MARK.split("".join(_marked_lines(body))):
        if not _MARK.fullmatch(piece):
            if piece.strip():
                pages[-1].append(piece.lstrip("\n"))
            continue
        # One new page often has two marks. But a page of pictures is empty too, and must count.
        is_second_mark = not pages[-1] and piece not in (PAGE_BREAK, last_mark)
        if not is_second_mark:
            pages.append([])
        last_mark = piece
    return ["".join(page) for page in pages]


def _marked_lines(body: Element) -> Iterator[str]:
    """Yield each block's text, with a mark too where its layout starts a page."""
    ending_a_page = {
        layout
        for layout, following in pairwise(body.iter("sectPr"))
        if attribute(following.find("type"), "val") not in ("continuous", "nextColumn")
    }
    for block in blocks_in(body):
        break_before = block.find("pPr/pageBreakBefore")
        if break_before is not None and attribute(break_before, "val") not in ("0", "false", "off"):
            yield _BREAK_BY_LAYOUT
        yield text_of(block) + "\n"
        if block.find("pPr/sectPr") in ending_a_page:
            yield _BREAK_BY_LAYOUT


def _stated_page_count(archive: OfficeArchive) -> int:
    """Other programs leave this at 1, so it can only show that marks are missing."""
    for properties in archive.linked_xml("", "extended-properties"):
        count = properties.findtext("Pages", "")
        if count.isdecimal():
            return int(count)
    return 0


def _fits_a_page(text: str) -> bool:
    lines = sum(1 + len(line) // _CHARACTERS_OF_A_LINE for line in text.splitlines())
    return lines <= _LINES_OF_A_PAGE


def _heading_styles(archive: OfficeArchive, main: str) -> set[str | None]:
    """A style's id is in the author's language, but its name is always in English."""
    return {
        attribute(style, "styleId") or ""
        for styles in archive.linked_xml(main, "styles")
        for style in styles
        if (attribute(style.find("name"), "val") or "").lower().startswith("heading")
    }


def _by_heading(body: Element, heading_styles: set[str | None]) -> Iterator[Section]:
    name = "body"
    lines: list[str] = []
    for block in blocks_in(body):
        line = without_pages(text_of(block))
        if line.strip() and attribute(block.find("pPr/pStyle"), "val") in heading_styles:
            yield name, "\n".join(lines)
            name = f"under {line}"
            lines = []
        lines.append(line)
    yield name, "\n".join(lines)
