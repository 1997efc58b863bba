"""Paragraphs and tables as text. Word and PowerPoint give them the same tags."""

from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from anymo.search.sources.formats.office_archive import attribute

# XML allows neither character, so no text has them.
PAGE_BREAK = "\f"  # Someone asked for a new page.
TOP_OF_A_PAGE = "\v"  # Word saw a page start here, whether or not a break caused that.

# A second copy for older programs, tracked deletions, tab stops and pronunciation guides.
_NOT_SHOWN = frozenset({"Fallback", "del", "moveFrom", "tabs", "tabLst", "rt"})
_MARKS = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "lastRenderedPageBreak": TOP_OF_A_PAGE,
}
_IN_A_PARAGRAPH = frozenset({"t", "txbxContent", *_MARKS})
_WITHOUT_PAGES = str.maketrans({PAGE_BREAK: "\n", TOP_OF_A_PAGE: None})


def blocks_in(element: Element) -> Iterator[Element]:
    """Yield the paragraphs and table rows below an element, however deeply they are grouped."""
    return outermost(element, ("p", "tr"))


def text_in(element: Element) -> str:
    """Return the text below an element, with a line for each paragraph and table row."""
    lines = (without_pages(text_of(block)) for block in blocks_in(element))
    return "\n".join(line for line in lines if line.strip())


def text_of(block: Element) -> str:
    """Return a paragraph's text with its page marks, or a row's cells with tabs between them."""
    if block.tag == "p":
        return "".join(map(_piece, outermost(block, _IN_A_PARAGRAPH)))
    cells = list(outermost(block, ("tc",)))
    row = "\t".join(" ".join(text_in(cell).split()) for cell in cells)
    # A row that runs over a page's end has the mark in several cells.
    new_pages = max((len(cell.findall(".//lastRenderedPageBreak")) for cell in cells), default=0)
    if not new_pages:
        return row
    return TOP_OF_A_PAGE + row + TOP_OF_A_PAGE * (new_pages - 1)


def without_pages(text: str) -> str:
    """Take the page marks out of a paragraph's text."""
    return text.translate(_WITHOUT_PAGES)


def outermost(element: Element, tags: Collection[str]) -> Iterator[Element]:
    """Yield the descendants that have these tags and are shown, without looking inside them."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _NOT_SHOWN:
            yield from outermost(child, tags)


def _piece(element: Element) -> str:
    if element.tag == "t":
        return element.text or ""
    if element.tag == "txbxContent":
        return f"\n{text_in(element)}\n"
    if element.tag == "br" and attribute(element, "type") == "page":
        return PAGE_BREAK
    return _MARKS[element.tag]
