"""Finds which earlier rule each edited rule is a new version of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from anymo.memory.rule_files.lineage import Lineage
from anymo.memory.rule_files.reading import FileRule
from anymo.memory.rule_files.wording import words_of

_ALIKE_IN_ONE_FILE = 0.5
_ALIKE_ACROSS_FILES = 0.75
_CHARACTERS_COMPARED = 4000
_RAREST_WORDS = 8
_MOST_FOR_A_WORD = 20


def paired(rules: Sequence[FileRule], earlier: Sequence[Lineage]) -> dict[int, Lineage]:
    """Return, by the index of a rule, the one that it replaces. The most alike go first."""
    pairs: dict[int, Lineage] = {}
    taken = set()
    ranked = sorted((-likeness, new, old) for likeness, new, old in _candidates(rules, earlier))
    for _, new, old in ranked:
        if new not in pairs and old not in taken:
            pairs[new] = earlier[old]
            taken.add(old)
    return pairs


def ends_with(text: str | None, rule: FileRule) -> bool:
    """Tell whether an earlier text differs from a rule in its heading or lead-in at most."""
    before, body, after = " ".join((text or "").split()).rpartition(" ".join(rule.body.split()))
    follows_a_context = before.rstrip("*_ ").endswith((":", "：", "?", "!", "."))
    return bool(body) and not after and (follows_a_context or not before)


def _candidates(
    rules: Sequence[FileRule], earlier: Sequence[Lineage]
) -> Iterator[tuple[float, int, int]]:
    """Each rule is compared with a few that have its rarest words, so the time stays linear."""
    old_words = [_words(lineage.last_text.value or "") for lineage in earlier]
    with_word = defaultdict(list)
    for old, words in enumerate(old_words):
        for word in words:
            with_word[word].append(old)
    for new, rule in enumerate(rules):
        # All rules of a list share its heading, which thus says nothing about which is which.
        context = _words(rule.context)
        words = _words(rule.body)
        known = [word for word in words if word in with_word]
        rarest = sorted(known, key=lambda word: (len(with_word[word]), word))[:_RAREST_WORDS]
        for old in {old for word in rarest for old in with_word[word][:_MOST_FOR_A_WORD]}:
            likeness = _share_in_common(words - context, old_words[old] - context)
            if ends_with(earlier[old].last_text.value, rule):
                likeness += 1
            if likeness >= _likeness_needed(rule, earlier[old]):
                yield likeness, new, old


def _likeness_needed(rule: FileRule, lineage: Lineage) -> float:
    is_local_already = lineage.last_text.namespace == rule.content.namespace
    if rule.is_local and not is_local_already and rule.source != lineage.last_text.source:
        return float("inf")  # Its private words would become those of an item that may be shared.
    if rule.source == lineage.source:
        return _ALIKE_IN_ONE_FILE
    is_for_the_same_files = rule.content.paths == lineage.last_text.paths
    return _ALIKE_ACROSS_FILES if is_for_the_same_files else float("inf")


def _words(text: str) -> set[str]:
    return set(words_of(text[:_CHARACTERS_COMPARED]))


def _share_in_common(new: set[str], old: set[str]) -> float:
    """A rule that has only grown, or shrunk, is alike however much it has."""
    common = len(new & old)
    share = 2 * common / (len(new) + len(old)) if common else 0
    has_only_grown_or_shrunk = common >= 3 and common == min(len(new), len(old))
    return max(_ALIKE_IN_ONE_FILE, share) if has_only_grown_or_shrunk else share
