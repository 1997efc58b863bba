"""Tells which files are code, and what a line of code does with a name, in any common language."""

import codecs
import enum
import re
from collections.abc import Collection, Iterator

MAX_FILE_BYTES = 4 << 20
_LONGEST_SIDE = 200  # Of a line, before or after a name.
_MOST_SOUGHT_ONE_BY_ONE = 12

# Prose, rule files, changelogs and records go on naming what has been deleted.
_NOT_CODE = re.compile(
    r"""(?xi)
      \.(?:md|mdx|mdc|markdown|rst|txt|adoc|org|rtf|log|jsonl|patch|diff|orig|rej|bak|swp|snap|lock
          |sum|map|min\.js|svg|png|jpe?g|gif|ico|webp|pdf|woff2?|ttf|mp4|zip|gz|wasm|pyc|po|csv)$
    | (?:~|-lock\.(?:json|yaml))$
    | (?:^|/)(?:changelog|changes|history|news|releases?|release[-_]notes|readme)
      (?:\.(?:json|ya?ml|toml|xml|html))?$
    | (?:^|/)(?:\.\w+rules|\.rules|\.changeset|changelogs?\.d|\.agents/memory|\.\w+/rules)(?:/|$)
    """
)
_DATA = (".json", ".jsonc", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml", ".html", ".css")
# For `bytes.translate`: it turns each byte that is no part of a word into a space.
_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)
_COMMENT = re.compile(rb"^\s*(?:#(?!define|if|\[)|//|/\*|\*\s|--\s|<!--)|\s(?:#|//)\s")
_MODIFIERS = (
    rb"(?:(?:export|default|declare|public|private|protected|internal|static|final|abstract|sealed"
    rb"|open|data|case|async|unsafe|extern|inline|override|virtual|partial|local|const|readonly"
    rb"|suspend|typedef|enum|pub(?:\(\w+\))?) +)*"
)
_AFTER_A_KEYWORD = re.compile(
    rb"\s*" + _MODIFIERS + rb"(?:def|defp|defmodule|class|function\*?|func(?: \([^)]*\))?|fn|fun"
    rb"|sub|interface|struct|enum|trait|type|mod|module|namespace|record|object|protocol|union"
    rb"|macro_rules!|#define) +(?:\w+[.:])?"
)
_TOP_LEVEL = re.compile(_MODIFIERS + rb"(?:(?:const|let|var|val) +)?")
_ASSIGNED = re.compile(rb"(?::[^=]*)? *=(?![=>]| *require\()")
_TYPES = re.compile(
    rb"\s*+(?!(?:return|await|new|else|if|for|while|switch|match|throw|yield|raise|assert|not"
    rb"|with|go|defer)\b)[\w<>\[\]*&:,? ]*"
)
_PARAMETERS_AND_BODY = re.compile(rb"(?:<[^(]*>)?\((?:[^()]|\(\))*\)[^;=.{]*\{")
_VISIBILITY = re.compile(rb"\s*(?:public|private|protected|internal|static) ")
_PARAMETERS = re.compile(rb" ?[(<]")
_BINDING = re.compile(rb"(?:\b(?:as|const|let|var|val|static|alias) +|\b(?:self|this|exports)\.)$")
_MEMBER = re.compile(rb"\??(?::(?!:)| *:?=(?![=>])| +(?:struct|interface|func)\b)")


class Use(enum.IntEnum):
    """What a file does with a name. Each level includes those below it."""

    NONE = 0
    USES = 1
    MAY_DEFINE = 2  # Enough for a definition to have lasted, but not to make it an anchor.
    DEFINES = 3


def is_code(path: str) -> bool:
    """Tell whether a name in this file shows that the project has it."""
    return path.endswith("CMakeLists.txt") or not _NOT_CODE.search(path)


def as_utf8(data: bytes) -> bytes:
    """Return a file's bytes without the byte order mark, or the UTF-16, of a Windows editor."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def words_among(words: Collection[bytes], data: bytes) -> set[bytes]:
    """Return those of the words that a file may hold. A binary file holds none."""
    if b"\0" in data[:8000]:
        return set()
    if len(words) <= _MOST_SOUGHT_ONE_BY_ONE:
        return {word for word in words if word in data}
    return set(data.translate(_SEPARATORS).split()).intersection(words)


def use_of(word: bytes, path: str, data: bytes, enough: Use) -> tuple[Use, int]:
    """Return the most that a file does with a word, up to `enough`, and where it does so."""
    if path.endswith(_DATA):
        enough = Use.USES
    best_use = Use.NONE
    best_position = 0
    for position in positions_of(word, data):
        end = position + len(word)
        before = data[max(position - _LONGEST_SIDE, 0) : position].rpartition(b"\n")[2]
        after = data[end : end + _LONGEST_SIDE].partition(b"\n")[0].rstrip()
        use = min(use_between(before, after), enough)
        if path.endswith(".py") and after.startswith(b"(") and not before.strip():
            use = min(use, Use.USES)  # In Python, a line that looks like a method's is a call.
        if use > best_use:
            best_use = use
            best_position = position
        if use == enough:
            break
    return best_use, best_position


def positions_of(word: bytes, data: bytes) -> Iterator[int]:
    """Yield each place where the word stands whole."""
    position = data.find(word)
    while position >= 0:
        end = position + len(word)
        sides = data[max(position - 1, 0) : position] + data[end : end + 1]
        if not sides.translate(_SEPARATORS).strip():
            yield position
        position = data.find(word, end)


def use_between(before: bytes, after: bytes) -> Use:
    """Return what a line does with the name that stands between its two parts."""
    if _COMMENT.search(before):
        return Use.NONE
    if _AFTER_A_KEYWORD.fullmatch(before) and not after.startswith(b","):
        return Use.DEFINES
    if _ASSIGNED.match(after) and _TOP_LEVEL.fullmatch(before):
        return Use.DEFINES
    if _TYPES.fullmatch(before):
        if _PARAMETERS_AND_BODY.match(after):
            return Use.DEFINES
        if _VISIBILITY.match(before) and after.startswith(b"("):  # Its brace is on a later line.
            return Use.DEFINES
        is_a_signature = before.strip() or after.endswith((b"(", b"{", b","))
        if _MEMBER.match(after) or (is_a_signature and _PARAMETERS.match(after)):
            return Use.MAY_DEFINE
    return Use.MAY_DEFINE if _BINDING.search(before) else Use.USES
