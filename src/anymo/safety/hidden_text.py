"""Characters that a reader does not see. Pasted text has a few, and some scripts need them."""

import re

_ZERO_WIDTH = "\u034f\u180e\u200b-\u200f\u2060-\u2064\ufeff"
_DIRECTIONS = "\u202a-\u202e\u2066-\u206f"
_FILLERS = "\u115f\u1160\u3164\uffa0\ufff9-\ufffb"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_CONTROLS = "[\0-\x08\x0b\x0e-\x1f\x7f-\x9f]"
_COLOUR = "\x1b\\[(?:(?:[0-4]|[349][0-79]|22);?){0,4}m"  # Not 8, which conceals.
_REGIONAL_FLAG = "\U0001f3f4[\U000e0030-\U000e007a]{3,6}\U000e007f"
# These spell out a second text, or show the first in another order.
_SMUGGLING = f"[\u202d\u202e\U000e0000-\U000e007f]|[{_SELECTORS}]{{2}}|[{_ZERO_WIDTH}]{{8}}"
_INSIDE_A_WORD = f"(?<=[A-Za-z])[{_ZERO_WIDTH}{_DIRECTIONS}]{{1,2}}(?=[a-z])"
_MOST_STRAYS = 2


def hides_text(text: str) -> bool:
    """Tell whether the text has characters whose only use is to mislead a reader."""
    if "\x1b" in text:
        text = re.sub(_COLOUR, "", text)
    if re.search(_CONTROLS, text):
        return True
    return not text.isascii() and bool(re.search(_SMUGGLING, re.sub(_REGIONAL_FLAG, "", text)))


def may_hide_text(text: str) -> bool:
    """Tell whether the text has more invisible characters than pasting explains."""
    if "\x1b" in text:
        return True
    if text.isascii():
        return False
    if re.search(f"[{_FILLERS}\u2067\u2068\u202b]|[{_ZERO_WIDTH}{_DIRECTIONS}]{{3}}", text):
        return not re.search("[\u0590-\u08ff]", text)  # Arabic and Hebrew need directions.
    return len(re.findall(_INSIDE_A_WORD, text)) > _MOST_STRAYS


def without_invisible(text: str) -> str:
    """Return the text as a reader sees it."""
    return re.sub(f"[\u00ad{_ZERO_WIDTH}{_DIRECTIONS}{_FILLERS}{_SELECTORS}]", "", text)
