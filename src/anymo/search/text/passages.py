"""Cuts text into passages that keep their line numbers."""

from collections.abc import Iterable, Iterator

PASSAGE_CHARACTERS = 750
_BREAKS = ("\n\n", "\n", ". ", " ")


def cut(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each passage's first line, last line and text, cutting at the most natural breaks."""
    start = 0
    line = 1
    while start < len(text):
        end = _next_break(text, start)
        piece = text[start:end].lstrip("\n")
        first_line = line + end - start - len(piece)
        body = piece.rstrip()
        last_line = first_line + body.count("\n")
        if body:
            yield first_line, last_line, body
        start = end
        line = last_line + piece.count("\n", len(body))


def joined(passages: Iterable[tuple[int, int, str]]) -> str:
    """Undo `cut`, except for the white space that it dropped at the end of a passage."""
    parts: list[str] = []
    line = 0
    for first_line, last_line, text in passages:
        if parts and first_line > line:
            parts.append("\n" * (first_line - line))
        elif parts and not _ends_within_a_word(parts[-1]):
            parts.append(" ")
        parts.append(text)
        line = last_line
    return "".join(parts)


def _ends_within_a_word(passage: str) -> bool:
    is_full = len(passage) >= PASSAGE_CHARACTERS - 1  # It may have lost a line break at its start.
    return is_full and " " not in passage[PASSAGE_CHARACTERS // 2 :]


def _next_break(text: str, start: int) -> int:
    limit = start + PASSAGE_CHARACTERS
    if limit >= len(text):
        return len(text)
    for separator in _BREAKS:
        earliest = start if separator == "\n" else start + PASSAGE_CHARACTERS // 2
        found = text.rfind(separator, earliest, limit)
        if found > start:
            return found + len(separator)
    return limit
