"""Finds the approved item that a proposal most likely contradicts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from anymo.memory.items import Item

_CHARACTERS_COMPARED = 600
_MOST_COMPARED = 50
_MOST_WITH_A_WORD = 200
# A project takes one of each row.
_ALTERNATIVES = """
    npm pnpm yarn bun
    pip poetry uv pipenv pdm conda hatch
    jest vitest mocha jasmine
    pytest unittest nose
    rspec minitest
    cypress playwright selenium puppeteer
    black ruff yapf autopep8
    ruff flake8 pylint
    mypy pyright
    eslint biome oxlint
    prettier biome dprint
    webpack vite rollup esbuild parcel
    maven gradle
    cmake meson bazel
    postgres postgresql mysql mariadb mongodb sqlite
    docker podman
    terraform pulumi opentofu
    httpx aiohttp urllib3
    redux zustand mobx
    tabs spaces
    rebase squash
    camelcase snake_case kebab-case pascalcase
    british american
    main master trunk
    monday tuesday wednesday thursday friday
"""
_NEGATION = frozenset(
    "not no never dont cannot avoid stop stopped dropped instead than without longer".split()
)
_FUNCTION_WORDS = _NEGATION.union(
    """a all always an and any are as at be by do does for from go has have here i if in is it its
    must now of on only or our please rather should so that the them they this to use used uses
    using we when with you your""".split()
)


class _Claim(NamedTuple):
    item: Item
    affirmed: frozenset[str]
    denied: frozenset[str]  # The words that follow "not", "instead of" and the like.

    @property
    def words(self) -> frozenset[str]:
        return self.affirmed | self.denied


class Rivals:
    """Compares a proposal with the items that share its rarer words."""

    def __init__(self, approved: Iterable[Item]) -> None:
        self._claims = [_claim_of(item) for item in approved]
        self._by_slot = {claim.item.slot: claim.item for claim in self._claims}
        self._with_word: dict[str, list[int]] = defaultdict(list)
        for number, claim in enumerate(self._claims):
            for word in claim.words:
                self._with_word[word].append(number)

    def of(self, proposal: Item) -> Item | None:
        """Return the item that a proposal says it replaces, or else its likely rival."""
        if proposal.replaces or proposal.value is None:
            return self._by_slot.get((proposal.namespace, proposal.replaces))
        new = _claim_of(proposal)
        shared = Counter[int]()
        for word in sorted(new.words | _alternatives_to(new.affirmed)):
            shared.update(self._with_word.get(word, [])[-_MOST_WITH_A_WORD:])
        candidates = [self._claims[number] for number, _ in shared.most_common(_MOST_COMPARED)]
        scores = {old.item: _rivalry(new, old) for old in candidates if _meet(proposal, old.item)}
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] >= 1 else None


def _meet(new: Item, old: Item) -> bool:
    """Rules for different files can differ without a contradiction."""
    is_beside_it = old.namespace == new.namespace and old.key != new.key
    for_other_files = new.paths and old.paths and set(new.paths).isdisjoint(old.paths)
    return is_beside_it and not for_other_files


def _rivalry(new: _Claim, old: _Claim) -> float:
    """1 or more if the two say different things about one matter."""
    only_new = new.words - old.words
    only_old = old.words - new.words
    shared = len(new.words & old.words)
    likeness = shared / max(min(len(new.words), len(old.words)), 1)
    reversed_words = (new.denied & old.affirmed) | (new.affirmed & old.denied)
    if reversed_words and (likeness >= 0.5 or reversed_words & _alternatives().keys()):
        return 2 + likeness
    if _alternatives_to(new.affirmed - old.affirmed) & (old.affirmed - new.affirmed):
        return 1 + likeness if shared or min(len(only_new), len(only_old)) <= 3 else 0
    differences = (only_new - new.denied, only_old - old.denied)
    differs_in_a_detail = all(0 < len(words) <= 2 for words in differences)
    return 0.5 + likeness if differs_in_a_detail else 0


def _claim_of(item: Item) -> _Claim:
    text = (item.value or "")[:_CHARACTERS_COMPARED].casefold()
    affirmed: set[str] = set()
    denied: set[str] = set()
    for clause in re.split(r"[,;:()]|[.!?](?:\s|$)|\bbut\b", re.sub("['’]", "", text)):
        side = affirmed
        for word in re.findall(r"\w+(?:[.-]\w+)*", clause):
            if word in _NEGATION:
                side = denied
            elif word not in _FUNCTION_WORDS:
                side.add(_stem(word))
    return _Claim(item, frozenset(affirmed), frozenset(denied - affirmed))


def _stem(word: str) -> str:
    return re.sub(r"(?<=[a-z]{3})(?:ing|ed|es|e|s)$", "", word)


def _alternatives_to(words: frozenset[str]) -> set[str]:
    return {other for word in words for other in _alternatives().get(word, ())}


@cache
def _alternatives() -> dict[str, set[str]]:
    others: dict[str, set[str]] = defaultdict(set)
    for row in _ALTERNATIVES.strip().splitlines():
        names = set(map(_stem, row.split()))
        for name in names:
            others[name] |= names - {name}
    return dict(others)
