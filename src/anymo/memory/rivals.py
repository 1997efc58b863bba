"""Finds the approved item that a proposal most likely contradicts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from anymo.memory.items import Content, Item, Slot

_CHARACTERS_COMPARED = 600
_MOST_COMPARED = 50
_MOST_WITH_A_WORD = 200
# A project usually takes only one of the choices in a row.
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


# An imported rule starts with its headings, which say nothing themselves.
_HEADINGS = r"\A[^:\n]{1,100} > [^:\n]{1,200}:\s"


class _Claim(NamedTuple):
    affirmed: frozenset[str]
    denied: frozenset[str]  # The words that follow "not", "instead of" and the like.
    denied_first: frozenset[str]  # Those that follow at once.

    @property
    def words(self) -> frozenset[str]:
        return self.affirmed | self.denied


class Rivals:
    """Compares a proposal with the items that share its rarer words."""

    def __init__(self, approved: Iterable[Item]) -> None:
        self.items: dict[str, Item] = {}  # By id, as are the claims.
        self._claims: dict[str, _Claim] = {}
        self._by_slot: dict[Slot, Item] = {}
        self._with_word: dict[str, list[str]] = defaultdict(list)
        for item in approved:
            self.add(item)

    def add(self, item: Item) -> None:
        """Let an item be found."""
        self.items[item.id] = item
        self._by_slot[item.slot] = item
        self._claims[item.id] = _claim_of(item)
        for word in self._claims[item.id].words:
            self._with_word[word].append(item.id)

    def remove(self, id: str) -> None:
        """Take an item out again."""
        self._by_slot.pop(self.items.pop(id).slot, None)
        for word in self._claims.pop(id).words:
            self._with_word[word].remove(id)

    def of(self, proposal: Item) -> Item | None:
        """Return the item that a proposal says it replaces, or else its likely rival."""
        if proposal.replaces or proposal.value is None:
            return self._by_slot.get((proposal.namespace, proposal.replaces))
        new = _claim_of(proposal)
        shared = Counter[str]()
        for word in sorted(new.words | _alternatives_to(new.affirmed)):
            shared.update(self._with_word.get(word, [])[-_MOST_WITH_A_WORD:])
        scores = {
            id: self._score(proposal, new, id)
            for id, _ in shared.most_common(_MOST_COMPARED)
            if _may_contradict(proposal, self.items[id])
        }
        best = max(scores, key=scores.__getitem__, default=None)
        return self.items[best] if best and scores[best] >= 1 else None

    def _score(self, proposal: Item, new: _Claim, id: str) -> float:
        old = self._claims[id]
        commands = self.items[id].commands
        is_for_another_job = proposal.commands and commands and proposal.commands != commands
        if is_for_another_job and not (_reverses(new, old) or _chooses_otherwise(new, old)):
            return 0
        return _rivalry(new, old)


def says_otherwise(one: Content, other: Content) -> bool:
    """Tell whether two texts that look alike differ in a number, a choice or a denial."""
    new = _claim_of(one)
    old = _claim_of(other)
    differences = (new.words - old.words, old.words - new.words)
    has_other_numbers = all(re.search(r"\d", " ".join(words)) for words in differences)
    return has_other_numbers or _reverses(new, old) or _chooses_otherwise(new, old)


def _may_contradict(new: Item, old: Item) -> bool:
    """Rules for different files, or from one file, differ without a contradiction."""
    is_beside_it = old.namespace == new.namespace and old.key != new.key
    for_other_files = new.paths and old.paths and set(new.paths).isdisjoint(old.paths)
    from_one_file = new.origin == old.origin == "import" and new.source == old.source
    return is_beside_it and not (for_other_files or from_one_file)


def _rivalry(new: _Claim, old: _Claim) -> float:
    """Score 1 or more if the two say different things about one matter.

    A denial scores highest, then the choice of another tool, and then a detail that differs.
    """
    only_new = new.words - old.words
    only_old = old.words - new.words
    shared = len(new.words & old.words)
    likeness = shared / max(min(len(new.words), len(old.words)), 1)
    is_about_a_choice = (new.denied | old.denied) & new.words & old.words & _alternatives().keys()
    if _reverses(new, old) and (likeness >= 0.5 or is_about_a_choice):
        return 2 + likeness
    if _chooses_otherwise(new, old):
        is_one_matter = shared or min(len(only_new), len(only_old)) <= 3
        return 1 + likeness if is_one_matter else 0
    differences = (only_new - new.denied, only_old - old.denied)
    differs_in_a_detail = all(0 < len(words) <= 2 for words in differences)
    has_one_stance = bool(new.affirmed) == bool(old.affirmed)
    return 0.5 + likeness if differs_in_a_detail and has_one_stance else 0


def _reverses(new: _Claim, old: _Claim) -> bool:
    """Whether one says what the other denies."""
    return bool(new.denied_first & old.affirmed or old.denied_first & new.affirmed)


def _chooses_otherwise(new: _Claim, old: _Claim) -> bool:
    return bool(_alternatives_to(new.affirmed - old.affirmed) & (old.affirmed - new.affirmed))


def _claim_of(item: Content) -> _Claim:
    text = re.sub(_HEADINGS, "", item.value or "")[:_CHARACTERS_COMPARED].casefold()
    affirmed: set[str] = set()
    denied: set[str] = set()
    denied_first: set[str] = set()
    for clause in re.split(r"[,;:()]|[.!?](?:\s|$)|\bbut\b", re.sub("['’]", "", text)):
        side = affirmed
        for word in re.findall(r"\w+(?:[.-]\w+)*", clause):
            if word in _NEGATION:
                side = denied_first
            elif word not in _FUNCTION_WORDS:
                side.add(_stem(word))
                if side is denied_first:
                    side = denied
    return _Claim(
        affirmed=frozenset(affirmed),
        denied=frozenset((denied | denied_first) - affirmed),
        denied_first=frozenset(denied_first - affirmed),
    )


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
