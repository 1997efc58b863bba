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


class DamagedLogError(StorageError):
    """The event log is corrupt or was changed. Unlike a cache, it is never replaced."""


class ConflictError(AnymoError):
    """Someone else wrote first. Read again, then retry."""


class NotFoundError(AnymoError, LookupError):
    """No run, event or item has this id."""


class RefusedError(AnymoError):
    """Only the person who owns the workspace may do this."""


class ThreatError(AnymoError):
    """Text matches a pattern of prompt injection or exfiltration, named in `pattern`."""

    def __init__(self, message: str, pattern: str = "") -> None:
        super().__init__(message)
        self.pattern = pattern
