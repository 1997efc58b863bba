"""Finds the names, such as `DB_PASSWORD`, near which a secret may stand."""

from typing import NamedTuple

from anymo.safety.secret_values import Sureness, line_prefix_end, regex, sureness_of

KEYWORDS = (b"secret", b"pass", b"pw", b"token", b"key", b"credential", b"mnemonic", b"psk")
# Most uses of some of them say nothing, and a pattern skips those faster than Python does.
_CONDITIONS = {
    b"key": rb"(?!word|s\b|error)(?:(?<=[\w-]key)|(?<=[eirst][ .]key)|(?=[\w-]| ?[=:]))",
    b"mnemonic": rb"(?<!is mnemonic)(?<!a mnemonic)(?<!the mnemonic)",
    b"pw": rb"(?:d|(?<![a-z]pw)(?![a-z]))",
    b"pass": rb"(?!e[sd]|ing|(?<=  pass)\n)",
}
# No value follows a name that code calls, indexes or passes on.
_REST = (
    rb"[\w-]{0,40}+(?!\.|\[[^\]0-9]|\((?![\"'])"
    rb"|\)(?!\s{1,40}+values)|, (?![\"']|[\w, ]{1,200}+\)\s{1,40}+values))"  # But SQL's columns.
)
_PATTERNS = {word: word + _CONDITIONS.get(word, b"") + _REST for word in KEYWORDS}
_KINDS_OF_KEY = tuple(
    kind + separator + b"key"
    for kind in (b"api", b"access", b"secret", b"license", b"master")
    for separator in (b" ", b".")
)
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LOOK_BACK = 200


class Name(NamedTuple):
    """A telling name, and its place in the text."""

    text: bytes
    start: int
    end: int
    sureness: Sureness

    def lead(self, data: bytes) -> bytes:
        """Return what stands before the name on its line, less the line's prefix."""
        line = data[max(0, self.start - _LOOK_BACK) : self.end].rpartition(b"\n")[2]
        line = line.rpartition(b"\\n")[2]  # A tool's output is often inside a JSON string.
        return line[line_prefix_end(line) : -len(self.text)]


def telling_names(data: bytes, lowered: bytes) -> list[Name]:
    """Return each name that hints at a secret, once and in order."""
    found = []
    for keyword, pattern in _PATTERNS.items():
        first = lowered.find(keyword)
        if first >= 0:
            found += [word.span() for word in regex(pattern).finditer(lowered, first)]
    found.sort()
    names = []
    done = 0
    for keyword_start, end in found:
        if end == done:
            continue
        done = end
        # The keyword may be in the middle of the name.
        before = data[max(0, keyword_start - 60) : keyword_start]
        start = keyword_start - len(before) + len(before.rstrip(_NAME_BYTES))
        if data[start - 1 : start + 1] == b"\\n":
            start += 1
        if end - start == len(b"key") and lowered.endswith(_KINDS_OF_KEY, 0, end):
            start -= next(len(kind) for kind in _KINDS_OF_KEY if lowered.endswith(kind, 0, end)) - 3
        text = data[start:end]
        sureness = sureness_of(text)
        if sureness:
            names.append(Name(text, start, end, sureness))
    return names
