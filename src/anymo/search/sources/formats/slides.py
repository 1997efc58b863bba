"""Reads a PowerPoint file by slide."""

from collections.abc import Iterator

from anymo.search.sources.formats.kinds import DAMAGED, Section, SkippedError, with_text
from anymo.search.sources.formats.office_archive import OfficeArchive, attribute
from anymo.search.sources.formats.office_text import text_in


def read_slides(data: bytes) -> list[Section]:
    """Return each slide's text with its speaker notes, in the order in which they are shown."""
    return with_text(_slides(OfficeArchive(data)))


def _slides(archive: OfficeArchive) -> Iterator[Section]:
    main = archive.main_part()
    presentation = archive.xml(main)
    if presentation.tag != "presentation":
        raise SkippedError(DAMAGED)
    parts = archive.links(main, "slide")
    for number, slide in enumerate(presentation.iterfind("sldIdLst/sldId"), 1):
        part = parts.get(attribute(slide, "id") or "")
        if part:
            yield f"slide {number}", "\n\n".join(filter(None, _texts(archive, part)))


def _texts(archive: OfficeArchive, slide: str) -> Iterator[str]:
    yield text_in(archive.xml(slide))
    yield from map(text_in, archive.linked_xml(slide, "diagramData", "chart"))
    for notes in archive.linked_xml(slide, "notesSlide"):
        for shape in notes.iter("sp"):
            if shape.find(".//ph[@type='sldNum']") is None:
                yield text_in(shape)
