"""What a new version of an item takes over from the version that it replaces."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from anymo.memory.items import Content

# A word, with the signs of C++ and C#. Chinese and Japanese count by character.
_WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+[+#]*"
_FUNCTION_WORDS = frozenset(
    "a an and are as at be by for from i in is it its of on or our s the to we with".split()
)


def completed(new: Content, old: Content | None, left_open: Collection[str] = ()) -> Content:
    """Fill in, from the old version, an empty type or title and the fields named in `left_open`.

    A title or description is not taken over if it repeats words that the new value corrects.
    """
    if old:
        unchanged = without_outdated_labels(old, new.value)
        taken_over = {name: getattr(unchanged, name) for name in left_open}
        new = replace(new, **taken_over)
        new = replace(new, type=new.type or old.type, title=new.title or unchanged.title)
    default_type = "user" if new.namespace == "user" else "project"
    return replace(new, type=new.type or default_type, title=new.title or new.key)


def without_outdated_labels(old: Content, new_value: str | None) -> Content:
    """Drop the title and the description if they would still tell a model the old value."""
    if old.value is None or new_value is None or (old.title == old.key and not old.description):
        return old
    old_words = _words(old.value)
    new_words = _words(new_value)
    if _repeats_the_old(old.title, old_words, new_words):
        old = replace(old, title=old.key)
    if _repeats_the_old(old.description, old_words, new_words):
        old = replace(old, description="")
    return old


def _repeats_the_old(label: str, old_words: list[str], new_words: list[str]) -> bool:
    if old_words == new_words:
        return False
    repeated = set(_words(label)).intersection(old_words)
    has_a_removed_word = not repeated.issubset(new_words)
    # "Deploy on Fridays" is outdated by "Never deploy on Fridays", though no word was removed.
    restates_the_value = len(repeated) > 1 and 2 * len(repeated) > len(set(old_words))
    return has_a_removed_word or restates_the_value


def _words(text: str) -> list[str]:
    return [word for word in re.findall(_WORD, text.casefold()) if word not in _FUNCTION_WORDS]
