"""Reading, listing and changing files for a model. A change keeps encoding and line endings."""

import difflib
import hashlib
import re
from typing import Any

from anymo.agent.actions import Action
from anymo.errors import AccessError, InputError
from anymo.log.runs import Run
from anymo.safety.contained import ContainedFolder
from anymo.safety.known_keys import MASK
from anymo.safety.redact import redact
from anymo.safety.text import decode_with_encoding, with_unix_newlines
from anymo.search.reading import is_credential_file


class FileTools:
    def __init__(self, files: ContainedFolder, run: Run, page: int) -> None:
        self._files, self._run, self._page = files, run, page

    def read(self, path: str, start_line: int) -> dict[str, Any]:
        text, _ = _decoded(path, self._files.read_bytes(self._real(path)))
        lines = _lines(redact(with_unix_newlines(text)))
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
        text, encoding = _decoded(path, before or b"")
        return self._change(path, before, text, _with_newlines_of(text, content), encoding)

    def edit(self, path: str, old: str, new: str) -> Action:
        path = self._real(path)
        before = self._files.read_bytes(path)
        text, encoding = _decoded(path, before)
        if "\ufffd" in text and text.encode(encoding, "replace") != before:
            raise AccessError(f"{path} is not valid {encoding}, and an edit would damage it.")
        found = [*re.finditer(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))), text)]
        if len(found) != 1:
            hint = f" Leave out the parts that show as {MASK}." * (MASK in old)
            raise InputError(f"old_text occurs {len(found)} times in {path}, not once.{hint}")
        start, end = found[0].span()
        changed = text[:start] + _with_newlines_of(text, new) + text[end:]
        return self._change(path, before, text, changed, encoding)

    def _change(self, path: str, before: bytes | None, old: str, new: str, encoding: str) -> Action:
        if new.count(MASK) > old.count(MASK):
            raise InputError(f"{MASK} stands for a secret. Use edit_file on the text around it.")
        try:
            after = new.encode("utf-8" if encoding == "ascii" else encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{path} is in {encoding}, which lacks {new[error.start]!r}."
            ) from None

        def perform() -> dict[str, Any]:
            self._files.write(path, after)
            self._run.add_artifact(path, after, path=path)
            return {"output": f"Wrote {len(after):,} bytes to {path}."}

        base = b"new" if before is None else hashlib.sha256(before).digest()
        heading = f"{'Create' if before is None else 'Change'} {path!r}:\n"
        exact = b"\0".join([path.encode("utf-8", "surrogateescape"), base, after])
        return Action(perform, heading + _diff(old, new), exact)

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


def _decoded(path: str, data: bytes) -> tuple[str, str]:
    text, encoding = decode_with_encoding(data)
    if text is None:
        raise AccessError(f"{path} is binary, not text.")
    return text, encoding


def _with_newlines_of(file: str, text: str) -> str:
    return re.sub(r"\r?\n", "\r\n", text) if 2 * file.count("\r\n") > file.count("\n") else text


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _diff(old: str, new: str) -> str:
    if "\r\n" in old:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    lines = [*difflib.unified_diff(_lines(old), _lines(new))][2:]
    whole = (line if line[-1] == "\n" else f"{line}\n\\ No newline at the end\n" for line in lines)
    return "".join(whole).removesuffix("\n") or "(no lines change)"
