"""Reading, listing and changing files for a model. A change keeps encoding and line endings."""

import hashlib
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
    def __init__(self, files: ContainedFolder | Overlay, run: Run, page: int) -> None:
        self._files, self._run, self._page = files, run, page

    def read(self, path: str, start_line: int) -> dict[str, Any]:
        text, _ = decoded(path, self._files.read_bytes(self._real(path)))
        lines = lines_of(redact(with_unix_newlines(text)))
        if start_line > max(len(lines), 1):
            raise InputError(f"{path} has only {len(lines)} lines.")
        page = "".join(lines[start_line - 1 : start_line + self._page])
        if len(page) > self._page:
            page = page[: page.rfind("\n", 0, self._page) + 1] or f"{page[: self._page]}[...]\n"
            following = start_line + page.count("\n")
            page += f"[Of {len(lines)} lines. Go on with start_line {following}.]"
        return {"output": page}

    def list(self, path: str) -> dict[str, Any]:
        names = self._files.names_in(path)
        most = self._page // 20
        more = [f"[And {len(names) - most} more. Use search.]"] * (len(names) > most)
        return {"output": "\n".join([*names[:most], *more]) or "The folder is empty."}

    def write(self, path: str, content: str) -> Action:
        path = self._real(path)
        before = self._existing(path)
        content = with_home_of(decoded(path, before or b"")[0], content)
        return self._change(path, before, rewritten(path, before, content))

    def edit(self, path: str, old: str, new: str) -> Action:
        path = self._real(path)
        before = self._files.read_bytes(path)
        old, new = (with_home_of(decoded(path, before)[0], text) for text in (old, new))
        return self._change(path, before, edited(path, before, old, new))

    def _change(self, path: str, before: bytes | None, after: bytes) -> Action:
        old, new = decoded(path, before or b"")[0], decoded(path, after)[0]
        if new.count(MASK) > old.count(MASK):
            raise InputError(f"{MASK} stands for a secret. Use edit_file on the text around it.")

        def perform() -> dict[str, Any]:
            self._files.write(path, after)
            self._run.add_artifact(path, after, path=path)
            return {"output": f"Wrote {len(after):,} bytes to {path}."}

        base = b"new" if before is None else hashlib.sha256(before).digest()
        heading = f"{'Create' if before is None else 'Change'} {path!r}:\n"
        exact = b"\0".join(
            [path.encode("utf-8", "surrogateescape"), base, hashlib.sha256(after).digest()]
        )
        return Action(perform, heading + diff(old, new), exact)

    def _real(self, path: str) -> str:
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
