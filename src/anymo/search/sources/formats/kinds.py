"""Which files have a reader of their own, and what all those readers share."""

from collections.abc import Iterable
from importlib.util import find_spec

PDF = frozenset({"pdf"})
WORD = frozenset({"docx", "docm", "dotx"})
SLIDES = frozenset({"pptx", "pptm", "ppsx", "potx"})
SHEETS = frozenset({"xlsx", "xlsm", "xlsb", "xltx", "xls"})
NEEDING_THE_EXTRA = PDF | WORD | SLIDES | SHEETS
NOTEBOOK = "ipynb"
JSON = frozenset("json jsonl ndjson jsonc json5 jsonld geojson arb har canvas webmanifest".split())

MAX_DOCUMENT_BYTES = 100 << 20
_MOST_CHARACTERS = 5_000_000
_MODULES_OF_THE_EXTRA = ("psutil", "pypdfium2", "python_calamine")

EXTRA_IS_MISSING = (
    "needs the `documents` extra: in Anymo's source, pipx install --force '.[documents]' "
    "or pip install '.[documents]'"
)
DAMAGED = "damaged, or not the format that its name says"
ENCRYPTED = "encrypted"

# What a page, slide, sheet or cell is called, and its text.
Section = tuple[str, str]


class SkippedError(Exception):
    """A file cannot be indexed. The message is the reason that `status` gives."""


def extension_of(path: str) -> str:
    """Return what follows the last dot of a file's name, in lower case."""
    _, dot, extension = path.rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""


def has_sections(path: str) -> bool:
    """Return whether the file is read by page, slide, sheet or cell."""
    extension = extension_of(path)
    return extension == NOTEBOOK or extension in NEEDING_THE_EXTRA


def is_extra_installed() -> bool:
    """Return whether the libraries of the `documents` extra are there, without importing them."""
    return all(find_spec(module) for module in _MODULES_OF_THE_EXTRA)


def check_length(characters: int) -> None:
    """Raise SkippedError if this is more text than one file may give."""
    if characters > _MOST_CHARACTERS:
        raise SkippedError(f"over {_MOST_CHARACTERS:,} characters of text")


def with_text(sections: Iterable[Section]) -> list[Section]:
    """Collect the sections that are not blank, and stop as soon as they are too long."""
    kept = []
    characters = 0
    for name, text in sections:
        if text.strip():
            characters += len(name) + len(text)
            check_length(characters)
            kept.append((_storable(name), _storable(text.rstrip("\n"))))
    return kept


def _storable(text: str) -> str:
    """Half of a surrogate pair cannot be stored, and a null character would end the text."""
    return text.encode("utf-8", "replace").decode().replace("\0", "")
