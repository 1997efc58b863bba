"""Turns JSON's escaped letters back into words that can be found."""

import json
import re

# An escaped backslash is matched too, so that the "u" after one starts no escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def unescaped(text: str) -> str:
    r"""Replace `\uXXXX` by its character. Every line keeps its number, and every string its end."""
    return _ESCAPES.sub(_characters, text) if "\\u" in text else text


def _characters(match: re.Match[str]) -> str:
    return "".join(map(_written, json.loads(f'"{match[0]}"')))


def _written(character: str) -> str:
    if character.isprintable() and character not in '"\\':
        return character
    if character.isspace() and not character.isascii():
        return " "  # The digits of a no-break space would join the word after it.
    return json.dumps(character)[1:-1]
