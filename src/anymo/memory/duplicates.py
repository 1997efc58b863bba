"""When two memories say the same thing, or nearly."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from anymo.memory.items import Content, Item

_MOST_COMPARED = 200
_MOST_FOR_A_WORD = 50
_CHARACTERS_COMPARED = 3200
# How Anymo itself wraps a memory when it hands one out: an index line, a packet, a file.
_WRAPPING = re.compile(
    r"\A(?:- \[.{1,200}?\]\((?:user|agent)/\S{1,200}\) - |.{1,400} \(memory[:,].{0,400}\)\n`{3,}\n"
    r"|---\n(?:.*\n){1,12}?---\n)|\n`{3,}\Z"
)


def fingerprint(value: str) -> bytes:
    """Hash a text, without its letter case, spacing, last full stop and `_WRAPPING`."""
    words = _WRAPPING.sub("", value.strip()).casefold().split()
    return hashlib.blake2b(" ".join(words).rstrip(".").encode(), digest_size=12).digest()


def has_the_same_text(one: Content, other: Content) -> bool:
    """Tell whether two values have the same `fingerprint`."""
    return fingerprint(one.value or "") == fingerprint(other.value or "")


def is_statement(value: str) -> bool:
    """Tell whether it means something without its key. Many keys may hold `Lisbon` or `yes`."""
    return len(value.split(maxsplit=2)) > 2


def is_a_rewording(one: Content, other: Content) -> bool:
    """Tell whether two texts share nearly all of their words."""
    words = _words(one)
    others = _words(other)
    return bool(words) and len(words & others) >= 0.7 * len(words | others)


class Neighbours:
    """Finds items with many words in common, without comparing every pair."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._with_word: dict[str, dict[str, tuple[Item, frozenset[str]]]] = defaultdict(dict)
        self.items: dict[str, Item] = {}
        for item in items:
            self.add(item)

    def add(self, item: Item) -> None:
        """Let an item be found."""
        self.items[item.id] = item
        words = _words(item)
        for word in words:
            self._with_word[word][item.id] = item, words

    def remove(self, id: str) -> None:
        """Take an item out again."""
        for word in _words(self.items.pop(id)):
            del self._with_word[word][id]

    def near_duplicate(self, item: Item) -> Item | None:
        """Return the most similar other item that shares at least half of their words."""
        words = _words(item)
        # Such an item must have one of the rarer half of the words.
        rarer = sorted(words, key=lambda word: (len(self._with_word[word]), word))
        sharing = (self._with_word[word].values() for word in rarer[: len(words) // 2 + 1])
        pool = [entry for entries in sharing for entry in islice(entries, _MOST_FOR_A_WORD)]
        likeness = {
            other: len(words & theirs) / len(words | theirs)
            for other, theirs in pool[:_MOST_COMPARED]
            if other.slot != item.slot
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= 0.5 else None


def _words(item: Content) -> frozenset[str]:
    value = (item.value or "")[:_CHARACTERS_COMPARED]
    text = value if is_statement(value) else f"{item.key.replace('_', ' ')} {value}"
    # Five letters stand in for a stem. Chinese and Japanese count by character.
    found = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    return frozenset(word[:5].removesuffix("s") for word in found) - {"a", "an", "the", "i", "we"}
