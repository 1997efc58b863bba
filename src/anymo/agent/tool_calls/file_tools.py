"""Reading, listing and changing files for a model. A change keeps encoding and line endings."""

import hashlib
from functools import partial
from typing import Any

from anymo.agent.tool_calls.actions import Action
from anymo.errors import AccessError, InputError
from anymo.isolation.overlay import Overlay
from anymo.log.runs.api import Run
from anymo.safety.contained import ContainedFolder
from anymo.safety.edits import decoded, diff, edited, lines_of, rewritten
from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact, with_home_of
from anymo.safety.text import with_unix_newlines
from anymo.search.sources.file_readers import is_credential_file


class FileTools:
    """The file tools of one run, on the workspace itself or on a worker's overlay."""

    def __init__(self, files: ContainedFolder | Overlay, run: Run, page_size: int) -> None:
        self._files = files
        self._run = run
        self._page_size = page_size

    def read(self, path: str, start_line: int) -> dict[str, Any]:
        """Return one page of a file's redacted text, which says where the next page starts."""
        text, _ = decoded(path, self._files.read_bytes(self._allowed_path(path)))
        lines = lines_of(redact(with_unix_newlines(text)))
        if start_line > max(len(lines), 1):
            raise InputError(f"{path} has only {len(lines)} lines.")
        size = self._page_size
        page = "".join(lines[start_line - 1 : start_line + size])
        if len(page) > size:
            whole_lines = page[: page.rfind("\n", 0, size) + 1]
            page = whole_lines or f"{page[:size]}[...]\n"
            next_line = start_line + page.count("\n")
            page += f"[Of {len(lines)} lines. Go on with start_line {next_line}.]"
        return {"output": page}

    def list(self, path: str) -> dict[str, Any]:
        """Return as many of a folder's names as fit on a page."""
        names = self._files.names_in(path)
        limit = self._page_size // 20
        lines = names[:limit]
        if len(names) > limit:
            lines.append(f"[And {len(names) - limit} more. Use search.]")
        return {"output": "\n".join(lines) or "The folder is empty."}

    def write(self, path: str, content: str) -> Action:
        """Prepare to create or replace a file. Nothing is written until the action is performed."""
        path = self._allowed_path(path)
        before = self._existing(path)
        text, _ = decoded(path, before or b"")
        return self._change(path, before, rewritten(path, before, with_home_of(text, content)))

    def edit(self, path: str, old: str, new: str) -> Action:
        """Prepare to replace the one occurrence of `old` in a file."""
        path = self._allowed_path(path)
        before = self._files.read_bytes(path)
        text, _ = decoded(path, before)
        after = edited(path, before, with_home_of(text, old), with_home_of(text, new))
        return self._change(path, before, after)

    def _change(self, path: str, before: bytes | None, after: bytes) -> Action:
        old, _ = decoded(path, before or b"")
        new, _ = decoded(path, after)
        if new.count(MASK) > old.count(MASK):
            raise InputError(f"{MASK} stands for a secret. Use edit_file on the text around it.")
        verb = "Create" if before is None else "Change"
        before_hash = b"new" if before is None else hashlib.sha256(before).digest()
        after_hash = hashlib.sha256(after).digest()
        return Action(
            perform=partial(self._save, path, after),
            details=f"{verb} {path!r}:\n{diff(old, new)}",
            exact=b"\0".join([path.encode("utf-8", "surrogateescape"), before_hash, after_hash]),
        )

    def _save(self, path: str, content: bytes) -> dict[str, Any]:
        self._files.write(path, content)
        self._run.add_artifact(path, content, path=path)
        return {"output": f"Wrote {len(content):,} bytes to {path}."}

    def _allowed_path(self, path: str) -> str:
        real = "/".join(self._files.resolve(path))
        if is_credential_file(real) or is_credential_file(path):
            raise AccessError(f"{path} is refused: it holds credentials.")
        return real

    def _existing(self, path: str) -> bytes | None:
        try:
            return self._files.read_bytes(path)
        except AccessError as error:
            if isinstance(error.__cause__, FileNotFoundError):
                return None
            raise
