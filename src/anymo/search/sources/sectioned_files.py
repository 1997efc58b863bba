"""Turns notebooks, PDF and Office files into documents that are cited by section."""

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

from anymo.config import IndexSettings
from anymo.errors import AccessError
from anymo.safety.contained import ContainedFolder
from anymo.safety.text import decode_text
from anymo.search.documents import Document, passages_of
from anymo.search.sources.file_readers import Outcome, is_credential_file, redacted_document
from anymo.search.sources.formats import kinds
from anymo.search.sources.formats.kinds import Section, SkippedError
from anymo.search.sources.formats.notebook import read_notebook
from anymo.search.sources.formats.parser_process import ParserProcess


def read_sectioned_files(
    root: Path, settings: IndexSettings, files: Iterable[tuple[str, int]]
) -> Generator[Outcome, None, None]:
    """Yield the outcome of each file, given as a path with its modification time."""
    folder = ContainedFolder(root, max_bytes=kinds.MAX_DOCUMENT_BYTES)
    with closing(ParserProcess()) as parser:
        for path, modified in files:
            try:
                sections = _sections(folder, settings, parser, path)
                document, text = _document(settings, path, modified, sections)
            except SkippedError as error:
                yield str(error)
            else:
                yield document, passages_of(document, text)


def _sections(
    folder: ContainedFolder, settings: IndexSettings, parser: ParserProcess, path: str
) -> list[Section]:
    if is_credential_file(path):
        raise SkippedError("credential file")
    extension = kinds.extension_of(path)
    if extension in kinds.NEEDING_THE_EXTRA and not kinds.is_extra_installed():
        raise SkippedError(kinds.EXTRA_IS_MISSING)
    try:
        data = folder.read_exact(path.split("/"))
    except AccessError:
        raise SkippedError("unreadable") from None
    if extension == kinds.NOTEBOOK:
        return read_notebook(decode_text(data, settings.encodings) or "")
    return parser.parse(extension, data)


def _document(
    settings: IndexSettings, path: str, modified: int, sections: list[Section]
) -> tuple[Document, str]:
    """The text is redacted as a whole, since a key may run from one page to the next."""
    starts = []
    line = 1
    for name, text in sections:
        starts.append((line, name))
        line += text.count("\n") + 1
    whole = "\n".join(text for _, text in sections)
    return redacted_document(settings, path, modified, whole, starts)
