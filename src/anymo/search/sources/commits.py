"""The workspace's git history as a source."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from anymo.config import IndexSettings
from anymo.errors import GitError
from anymo.safety.redact import hide_home, mask_secrets
from anymo.safety.text import abridged, check_encodings, decode_text, with_unix_newlines
from anymo.search.documents import SHORT_HASH, Document, Progress, Writer, content_hash, passages_of
from anymo.search.sources.git_log import Commit, GitLog
from anymo.storage.checkouts import checkout_of

KEY_DIGITS = 16  # A commit's key is the start of its hash.
_BATCH = 2000
_LONGEST_MESSAGE = 32 << 10  # In bytes.
_LONGEST_AUTHOR = 60
_MOST_FILES = 200
_FILES_SHOWN = 12
_FAILURE = "failure"  # The key under which the index says why history is missing.


class CommitSource:
    """Indexes the newest commits that lead to HEAD. Its cursor is a stamp of git's refs."""

    name = "commits"
    scopes = ("commits",)

    def __init__(self, root: Path, settings: Callable[[], IndexSettings]) -> None:
        self._root = root
        self._settings = settings

    def place_in(self, folder: Callable[[], Path]) -> Path | None:
        """Return the folder if there is history to index. If not, delete any index of it there."""
        place = folder()
        if checkout_of(self._root) and self._settings().commits:
            return place
        with suppress(OSError):
            (place / f"{self.name}.db").unlink()
        return None

    def is_current(self, cursor: bytes) -> bool:
        """Return whether HEAD and the settings are as they were. No process starts."""
        return cursor == _cursor(GitLog(self._root), self._settings())

    def update(self, cursor: bytes, writer: Writer, progress: Progress) -> bytes:
        """Index the commits that are new, and remove those that no longer lead to HEAD."""
        settings = self._settings()
        check_encodings(settings.encodings)
        log = GitLog(self._root)
        next_cursor = _cursor(log, settings)
        steps = _follow(log, settings, writer)
        while True:
            try:
                step = next(steps, None)
            except TimeoutError:
                writer.skip(_FAILURE, "git history", "too slow to read", b"")
                return next_cursor
            except GitError:
                writer.skip(_FAILURE, "git history", "git is missing or refuses to read it", b"")
                return b""  # That is quick to try again, and mending it moves no ref.
            if step is None:
                return next_cursor
            progress(*step)  # Outside the `try`, as what a caller raises must reach it.


def further_files(document: Document) -> str:
    """Return the end of a commit's list of files, which its indexed text only counts."""
    rest = document.files[_FILES_SHOWN:]
    return f", among them {', '.join(rest)}" if rest else ""


def _cursor(log: GitLog, settings: IndexSettings) -> bytes:
    return repr(settings).encode() + log.stamp()


def _follow(log: GitLog, settings: IndexSettings, writer: Writer) -> Iterator[tuple[int, int]]:
    """Make the index hold what the history does. Yields how many are done, and of how many."""
    ids = log.newest(settings.commits)
    cut_off = log.cut_off()
    how_read = content_hash(repr((settings.encodings, settings.on_secret)))[:4].encode()
    unseen = dict(writer.stamps())
    stamps = {}  # Of the commits to read.
    for id in ids:
        stamp = how_read + b"?" if id in cut_off else how_read
        if unseen.pop(id[:KEY_DIGITS], None) != stamp:
            stamps[id] = stamp
    for key in unseen:
        writer.remove(key)

    new = list(reversed(stamps))
    for start in range(0, len(new), _BATCH):
        batch = new[start : start + _BATCH]
        for commit in log.read(batch):
            _index(commit, settings, writer, stamps[commit.id])
        yield start + len(batch), len(new)


def _index(commit: Commit, settings: IndexSettings, writer: Writer, stamp: bytes) -> None:
    key = commit.id[:KEY_DIGITS]
    author = _decoded(commit.author, settings)
    message = _decoded(_within_the_limit(commit.message), settings)
    names = "\0".join(commit.files[:_MOST_FILES])
    masked = [mask_secrets(text) for text in (author, message, names)]
    if settings.on_secret == "skip" and masked != [author, message, names]:
        writer.skip(key, f"commit {commit.id[:SHORT_HASH]}", "holds a secret", stamp)
        return
    author, message, names = masked
    files = tuple(names.split("\0")) if names else ()
    text = hide_home(message).strip() + _list_of(files, len(commit.files))
    day = datetime.fromtimestamp(commit.time, UTC).date()
    document = Document(
        key=key,
        scope="commits",
        title=f"{commit.id[:SHORT_HASH]}, {abridged(author, _LONGEST_AUTHOR)}, {day}",
        content_hash=content_hash(text),
        modified=commit.time,
        ref=commit.id,
        files=files,
    )
    writer.put(document, passages_of(document, text), stamp)


def _within_the_limit(message: bytes) -> bytes:
    """Cut between words, so that no character or secret is left in half."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return b"".join(message[:_LONGEST_MESSAGE].rsplit(None, 1)[:-1]) + b"\n[The rest is left out.]"


def _decoded(data: bytes, settings: IndexSettings) -> str:
    # Detection takes longer than all else that is done with a commit, and ASCII needs none.
    text = data.decode() if data.isascii() else decode_text(data, settings.encodings)
    return with_unix_newlines(text or "")


def _list_of(files: tuple[str, ...], count: int) -> str:
    if not files:
        return ""
    more = f" and {count - _FILES_SHOWN:,} more" if count > _FILES_SHOWN else ""
    return f"\n\nFiles: {', '.join(files[:_FILES_SHOWN])}{more}"
