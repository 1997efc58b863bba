"""What recall is asked, and the reasons that it finds to give something."""

from typing import Literal, NamedTuple

At = Literal["start", "prompt", "file", "command", "failure"]


class Moment(NamedTuple):
    """What has just happened in a conversation. Most moments have one of these."""

    prompt: str = ""
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    error: str = ""
    folder: str = ""  # Where relative paths start, if not at the project's root.


class Match(NamedTuple):
    """A reason to give something, before it has been read."""

    id: str  # Of a revision, or of a document in the index of history.
    at: At
    why: str
    passage: str = ""  # The part that matched, if words did.
    location: str = ""  # Set for history: where it was said.
    is_sure: bool = True  # False if it rests on some shared words.
