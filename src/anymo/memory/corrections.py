"""What a new version of an item takes over from the version that it replaces."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from anymo.memory.items import Content
from anymo.safety.threats import find_threat

# A word, with the signs of C++ and C#. Chinese and Japanese count by character.
_WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+[+#]*"
_WORD_OR_SIGN = rf"{_WORD}|[<>=+%$€£¥]|-(?=\d)"
_FUNCTION_WORDS = frozenset(
    "a an and are as at be by for from i in is it its of on or our s the to we with".split()
)


def completed(new: Content, old: Content | None, left_open: Collection[str] = ()) -> Content:
    """Fill in, from the old version, an empty type or title and the fields named in `left_open`.

    A title or description is not taken over if it repeats words that the new value corrects.
    """
    if old:
        unchanged = _without_threats(without_outdated_labels(old, new.value))
        taken_over = {name: getattr(unchanged, name) for name in left_open}
        new = replace(new, **taken_over)
        new = replace(new, type=new.type or old.type, title=new.title or unchanged.title)
    default_type = "user" if new.namespace == "user" else "project"
    return replace(new, type=new.type or default_type, title=new.title or new.key)


def without_outdated_labels(old: Content, new_value: str | None) -> Content:
    """Drop the title and the description if they would still tell a model the old value."""
    if old.value is None or new_value is None or (old.title == old.key and not old.description):
        return old
    has_old_title = _repeats_the_old(old.title, old.value, new_value)
    has_old_description = _repeats_the_old(old.description, old.value, new_value)
    return replace(
        old,
        title=old.key if has_old_title else old.title,
        description="" if has_old_description else old.description,
    )


def _without_threats(old: Content) -> Content:
    """Empty the fields that match a threat pattern, since no scan sees what is taken over."""
    for name in Content.__struct_fields__:
        field = getattr(old, name)
        text = "\n".join(field) if isinstance(field, tuple) else field
        if name not in ("key", "value") and isinstance(text, str) and find_threat(text):
            old = replace(old, **{name: type(field)()})
    return old


def _repeats_the_old(label: str, old_value: str, new_value: str) -> bool:
    old_wording = _wording(old_value)
    new_wording = _wording(new_value)
    if old_wording == new_wording:
        return False
    quoted = _wording(label)
    if quoted in old_wording and quoted not in new_wording:
        return True
    old_words = _words(old_value)
    repeated = _words(label) & old_words
    has_a_removed_word = not repeated <= _words(new_value)
    # "Deploy on Fridays" is outdated by "Never deploy on Fridays", though no word was removed.
    restates_the_value = len(repeated) > 1 and 2 * len(repeated) > len(old_words)
    return has_a_removed_word or restates_the_value


def _wording(text: str) -> str:
    """The text without case or punctuation, and with a space on each side of every word."""
    return f" {' '.join(re.findall(_WORD_OR_SIGN, text.casefold()))} "


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, text.casefold())) - _FUNCTION_WORDS
