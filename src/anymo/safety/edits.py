"""Changes to a file's text that keep its encoding and line endings, and diffs of them."""

import codecs
import difflib
import re

from anymo.errors import AccessError, InputError
from anymo.safety.known_keys import MASK
from anymo.safety.text import decode_with_encoding


def decoded(path: str, data: bytes) -> tuple[str, str]:
    """Return a file's text and its encoding, or raise AccessError if it is binary."""
    text, encoding = decode_with_encoding(data)
    if text is None:
        raise AccessError(f"{path} is binary, not text.")
    return text, encoding


def rewritten(path: str, before: bytes | None, content: str) -> bytes:
    """Return new content as bytes, in the encoding and line endings of the old file, if any."""
    text, encoding = decoded(path, before) if before else ("", "utf-8")
    return _encoded(path, _with_newlines_of(text, content), encoding, before)


def edited(path: str, before: bytes, old: str, new: str) -> bytes:
    """Return the file's bytes with `new` in place of `old`, which must occur exactly once."""
    text, encoding = decoded(path, before)
    if "\ufffd" in text and text.encode(encoding, "replace") != before:
        raise AccessError(f"{path} is not valid {encoding}, and an edit would damage it.")
    old_lines = re.split(r"\r?\n", old)
    with_any_newlines = r"\r?\n".join(map(re.escape, old_lines))
    found = list(re.finditer(with_any_newlines, text))
    if len(found) != 1:
        hint = f" Leave out the parts that show as {MASK}." if MASK in old else ""
        raise InputError(f"old_text occurs {len(found)} times in {path}, not once.{hint}")
    start, end = found[0].span()
    changed = text[:start] + _with_newlines_of(text, new) + text[end:]
    return _encoded(path, changed, encoding, before)


def lines_of(text: str) -> list[str]:
    """Split text at line feeds only, keeping each line's ending."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def diff(old: str, new: str) -> str:
    """Return a unified diff of two texts, without the lines that would name the files."""
    if "\r\n" in old and "\r\n" in new:
        old = old.replace("\r\n", "\n")
        new = new.replace("\r\n", "\n")
    lines = list(difflib.unified_diff(lines_of(old), lines_of(new)))[2:]
    whole = (line if line[-1] == "\n" else f"{line}\n\\ No newline at the end\n" for line in lines)
    return "".join(whole).removesuffix("\n") or "(no lines change)"


def _with_newlines_of(file: str, text: str) -> str:
    is_mostly_crlf = 2 * file.count("\r\n") > file.count("\n")
    return re.sub(r"\r?\n", "\r\n", text) if is_mostly_crlf else text


def _encoded(path: str, text: str, encoding: str, before: bytes | None) -> bytes:
    if before and before.startswith(codecs.BOM_UTF16_BE):  # "utf-16" writes the machine's order.
        text = f"\ufeff{text}"
        encoding = "utf-16-be"
    try:
        return text.encode("utf-8" if encoding == "ascii" else encoding)
    except UnicodeEncodeError as error:
        raise InputError(f"{path} is in {encoding}, which lacks {text[error.start]!r}.") from None
