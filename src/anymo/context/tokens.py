"""Estimates tokens without a tokenizer. Characters / 4 is far too low for JSON and Chinese."""

import re

_PIECE = (
    r"[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|\n[ \t]{0,16}|[ \t]{2,16}"
    r"|[\u0080-\u07ff]{1,2}|[^ ]"
)


def count_tokens(text: str) -> int:
    """An estimate that leans high, so that a budget holds under common tokenizers."""
    pieces = len(re.findall(_PIECE, text))
    quarter_rounded_up = (len(text) + 3) // 4
    return max(pieces, quarter_rounded_up)
