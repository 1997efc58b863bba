"""Every failure that Anymo reports. A message says what happened and what to do next."""


class AnymoError(Exception):
    """The base of all of Anymo's errors."""


class InputError(AnymoError, ValueError):
    """An argument is invalid or past a stated limit."""


class SettingsError(AnymoError):
    """A settings file cannot be used."""


class WorkspaceError(AnymoError):
    """No usable workspace is at the given place."""


class AccessError(AnymoError):
    """A file is outside the workspace, closed, too large, not text or unreadable."""


class StorageError(AnymoError):
    """Stored data could not be read or written."""


class DamagedError(StorageError):
    """A database is corrupt."""


class ForeignDatabaseError(StorageError):
    """A database belongs to another program or to a newer Anymo."""


class NewerFormatError(StorageError):
    """A newer Anymo wrote something that this one cannot safely pass over."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} was written by a newer Anymo, and was left as it is. Upgrade Anymo."
        )


class DamagedLogError(StorageError):
    """The event log is corrupt or was changed. Unlike a cache, it is never replaced."""


class UnreachableError(StorageError):
    """The server that holds the log does not answer, or does not let this user in."""


class ConflictError(AnymoError):
    """Someone else wrote first. Read again, then retry."""


class OvertakenError(ConflictError):
    """An append did not get the sequence number that it expected."""


class NotFoundError(AnymoError, LookupError):
    """No run, event or item has this id."""


class RefusedError(AnymoError):
    """Only the person who owns the workspace may do this."""


class KeychainError(AnymoError):
    """The system has no usable keychain."""


class ProviderError(AnymoError):
    """A model's provider failed, or could not be reached."""


class LimitError(AnymoError):
    """A run reached a limit that was set for it."""


class ServerError(AnymoError):
    """An MCP server did not start, hung or died."""


class ToolError(AnymoError):
    """A tool ran and failed."""


class MergeError(AnymoError):
    """A merge failed, and every file was put back."""


class GitError(AnymoError):
    """Git is missing or failed, or the workspace is not in a repository with a commit."""


class MissingExtraError(AnymoError):
    """An optional part of Anymo is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This needs the `{extra}` extra. In Anymo's source folder, run "
            f"`pipx install --force '.[{extra}]'`, or without pipx `pip install '.[{extra}]'`."
        )


class ModelError(AnymoError):
    """A model for semantic search is missing or cannot be run."""


class ThreatError(AnymoError):
    """Text matches a pattern of prompt injection or exfiltration, named in `pattern`."""

    def __init__(self, message: str, pattern: str = "") -> None:
        super().__init__(message)
        self.pattern = pattern


class SyncError(AnymoError):
    """A key does not fit, or what a store or a file holds is damaged, missing or too old."""


class OutageError(AnymoError):
    """A store or a chain cannot be reached, or refuses for now."""


class ChainError(AnymoError):
    """The account lacks money, or the anchor does not allow this."""
