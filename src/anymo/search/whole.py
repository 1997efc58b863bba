"""The whole of a memory, message, commit or skill, of which a hit shows one passage."""

import msgspec

from anymo.errors import NotFoundError, RefusedError
from anymo.safety.risks import find_risks
from anymo.safety.text import abridged
from anymo.search.documents import Document
from anymo.search.engine import Engine
from anymo.search.sources.commits import further_files
from anymo.search.text.passages import joined

SCOPES_WITH_IDS = ("memory", "events", "artifacts", "commits", "skills")


class Whole(msgspec.Struct, frozen=True):
    """A document with all of its text, redacted as the index has it."""

    document: Document
    text: str


def whole_for_a_model(engine: Engine, id: str) -> Whole:
    """Return what a hit's id names, from the index, so that only what search can find is given.

    Raises:
        NotFoundError: Nothing has that id, or it is a file's.
        RefusedError: It is history or a commit, and has risks.
    """
    key, _, _ = id.strip().partition(":")  # A passage's number follows the colon.
    passages = engine.passages_of(key, SCOPES_WITH_IDS) if key.isascii() else []
    if not passages:
        raise NotFoundError(
            f"No memory, message or commit has the id {abridged(id, 60)!r}. It may have changed "
            "or been forgotten, so search again. A file is read by its path."
        )
    document = passages[0].document
    text = joined((each.first_line, each.last_line, each.text) for each in passages)
    text += further_files(document)
    is_unreviewed = document.scope == "commits" or document.run_id
    if is_unreviewed and (find_risks(text) or find_risks(document.title)):
        raise RefusedError(
            f"The whole of {key} is withheld: nobody has reviewed it, and a part of it has risks. "
            "The owner can read it with `anymo search`."
        )
    return Whole(document, text)
