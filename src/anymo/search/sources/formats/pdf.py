"""Reads a PDF by page."""

from collections.abc import Iterator
from contextlib import closing

import pypdfium2

from anymo.search.sources.formats.kinds import ENCRYPTED, Section, SkippedError, with_text

_NEEDS_A_KEY = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
# PDFium marks a hyphen at the end of a line with one of the first two. The word is joined again.
_DROPPED = str.maketrans("", "", "\x02\ufffe\xad\r")


def read_pdf(data: bytes) -> list[Section]:
    """Return each page's text. Pages count from 1, whatever number is printed on them."""
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in _NEEDS_A_KEY:
            raise SkippedError(ENCRYPTED) from None
        raise
    with closing(pdf):
        pages = with_text(_pages(pdf))
    if not pages:
        raise SkippedError("scanned, or without text")
    return pages


def _pages(pdf: pypdfium2.PdfDocument) -> Iterator[Section]:
    for number, page in enumerate(pdf, 1):
        with closing(page):
            yield f"page {number}", page.get_textpage().get_text_range().translate(_DROPPED)
