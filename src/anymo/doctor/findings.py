"""What the checks find."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from anymo.errors import AnymoError, DamagedLogError
from anymo.safety.known_keys import mask_known_keys
from anymo.storage.rehearsal import RehearsedWriteError

# A problem keeps memory from being given or stored. Advice is for what works, or may be meant.
Level = Literal["ok", "advice", "problem"]
_WITHOUT_A_BACKUP = (
    "Run `anymo restore --backup DIR`. If you have no backup, move the files events.db* out of "
    "that folder: in a git repository, memory then comes back from the copy in git's folder."
)


class Finding(msgspec.Struct, frozen=True):
    """One thing that a check found, and what to do about it unless it is fine."""

    check: str
    level: Level
    text: str
    cure: str = ""


class Activity(msgspec.Struct, frozen=True, kw_only=True):
    """What the log shows of one client's hooks. Times are in ISO 8601."""

    client: str
    last_hook: str | None = None
    last_given: str | None = None
    keys: list[str] = []  # Of the memories that were given then.


class Report(msgspec.Struct, kw_only=True):
    """All that was found in one workspace."""

    workspace: str
    findings: list[Finding] = []
    clients: list[Activity] = []
    sizes: dict[str, int] = {}

    @property
    def problems(self) -> list[Finding]:
        """The findings that make the command fail."""
        return [finding for finding in self.findings if finding.level == "problem"]

    def summary(self) -> str:
        """Answer "is it working?" in a sentence."""
        if self.problems:
            count = len(self.problems)
            return "Found 1 problem." if count == 1 else f"Found {count:,} problems."
        if not self.clients:
            return "Nothing is broken, but no client is connected."
        if any(client.last_given for client in self.clients):
            return "Anymo is working: your agent has been given its memory."
        if any(client.last_hook for client in self.clients):
            return "Hooks are running, but the latest conversations were given no memory."
        return "Anymo is ready, but no hook has run yet."

    def to_dict(self) -> dict[str, Any]:
        """Return what `anymo doctor --json` prints."""
        return {"ok": not self.problems, "summary": self.summary(), **msgspec.to_builtins(self)}


def guarded(check: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield a check's findings. If it fails, that is one more, and other checks still run."""
    try:
        yield from findings
    except Exception as error:  # noqa: BLE001
        yield from_error(check, error)


def from_error(check: str, error: Exception) -> Finding:
    """Describe the error that stopped a check."""
    message = mask_known_keys(str(error))
    if isinstance(error, RehearsedWriteError):
        cure = "Run `anymo status`, which writes it, and then `anymo doctor` again."
        return Finding(check, "advice", f"Not checked. {message}", cure)
    if isinstance(error, DamagedLogError) and "--backup" in message:
        return damaged_log(check, f"{message.partition(' and was left')[0]}.")
    if isinstance(error, AnymoError):
        return from_message(check, "problem", message)
    if isinstance(error, OSError):
        text = f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
        return Finding(check, "problem", text, "Check its permissions, and the disk's free space.")
    text = f"The check failed ({type(error).__name__})."  # Its message could quote anything.
    return Finding(check, "problem", text, "Run `anymo status`, which may say more.")


def from_message(check: str, level: Level, message: str) -> Finding:
    """Split one of Anymo's messages, which say what happened and then what to do."""
    text, _, cure = message.partition(". ")
    if cure:
        return Finding(check, level, f"{text}.", cure)
    return Finding(check, level, text, "Correct that, and run `anymo doctor` again.")


def damaged_log(check: str, text: str) -> Finding:
    """Describe damage to a log on this disk."""
    is_personal = check == "personal"
    cure = _WITHOUT_A_BACKUP
    if is_personal:
        cure = (
            "Run `anymo restore --personal --backup DIR`. If you have no backup, move the files "
            "events.db* out of that folder, and run `anymo log accept --personal`."
        )
    return Finding(check, "problem", text, cure)
