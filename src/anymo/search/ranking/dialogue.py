"""Scores messages as turns of a conversation.

An answer rarely repeats the words of its question, so a turn also counts the words around it. Who
spoke and when count too, if the query says.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from anymo.search.planner import Concept, Subquery
from anymo.search.ranking.lexical import SYNONYM, Analysed, Corpus, Match, PassageMatch
from anymo.search.text.dates import period_in
from anymo.search.text.terms import terms

K1, B = 0.8, 0.6
# By distance from the turn: what a word counts in a statement, and in a question.
NEARBY = {0: (1.0, 0.5), -1: (0.2, 1.4), -2: (0.3, 0.3), 1: (0.1, 0.1), 2: (0.1, 0.1)}
WINDOW_TURNS = 4
TURN, WINDOW, CONVERSATION, SPEAKER, DATE, WHEN, LENGTH = 4.9, 2.6, 1.35, 2.6, 5.9, 2.5, 0.5
# These frame a question about a conversation, and are not what it is about.
_FRAMING = "kind type sort many often likely mention say tell talk discuss describe ever"
_ASKS_WHEN = r"(?i)^\s*(?:when|how long|(?:in )?(?:what|which) (?:year|month|day|date))\b"
_TELLS_WHEN = (
    r"(?i)\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:19|20)\d\d|weekend"
    r"|(?:last|next|this|past) (?:week|month|year|night|summer|winter|spring|fall|autumn|\w+day"
    r"|mon|tues?|wed|thu|thurs|fri|sat|sun)|for (?:\w+ ){1,2}(?:years|months|weeks))\b"
)

Place = tuple[str, int]  # A run and a turn.


def rescored(
    query: Subquery, matches: list[Match], passages: Sequence[Analysed], corpus: Corpus
) -> list[Match]:
    """The matches with their messages ranked anew. The best message keeps the best one's score."""
    plain = {_place(m.passages[0]): m for m in matches if m.passages[0].candidate.document.speaker}
    if not query.is_question:
        return matches
    turns: dict[Place, list[Analysed]] = defaultdict(list)
    for passage in sorted(passages, key=lambda passage: passage.candidate.ordinal):
        if passage.candidate.document.speaker:
            turns[_place(passage)].append(passage)
    if not turns:
        return matches
    scores, reasons = _scores(query, turns, corpus)
    scale = max((match.score for match in plain.values()), default=0.5) / max(
        scores.values(), default=1
    )
    kept = [match for match in matches if not match.passages[0].candidate.document.speaker]
    for place, score in scores.items():
        alone = [PassageMatch(turns[place][0].candidate, 0, {})]
        found = plain[place].passages if place in plain else alone
        kept.append(Match(found, score * scale, [], query.part, reasons[place]))
    return kept


def _place(passage: Analysed | PassageMatch) -> Place:
    document = passage.candidate.document
    return str(document.run_id), document.turn


def _scores(
    query: Subquery, turns: Mapping[Place, list[Analysed]], corpus: Corpus
) -> tuple[dict[Place, float], dict[Place, list[str]]]:
    asked, period = {concept.term for concept in query.concepts}, period_in(query.text)
    speakers = {str(passages[0].candidate.document.speaker) for passages in turns.values()}
    named = {name for name in speakers if asked.intersection(terms(name)[:1])}
    not_topics = set(terms(" ".join([*named, period.words if period else ""])))
    not_topics.update(terms(_FRAMING))
    concepts = [c for c in query.concepts if c.term not in not_topics] or list(query.concepts)
    said = {place: _counts(concepts, passages) for place, passages in turns.items()}
    rarity = {concept.term: concept.weight * corpus.rarity(concept.term) for concept in concepts}

    def bm25(counts: Mapping[str, float], saturation: float) -> float:
        return sum(rarity[term] * n / (n + saturation) for term, n in sorted(counts.items()))

    sizes = {place: sum(len(p.candidate.text) for p in turns[place]) for place in turns}
    usual = sorted(sizes.values())[len(sizes) // 2]
    in_run: dict[str, Counter[str]] = defaultdict(Counter)
    own, wide = {}, {}
    for run, turn in turns:
        near, around = defaultdict[str, float](float), defaultdict[str, float](float)
        for distance in range(-WINDOW_TURNS, WINDOW_TURNS + 1):
            in_statement, in_question = NEARBY.get(distance, (0, 0))
            for term, (stated, questioned) in said.get((run, turn + distance), {}).items():
                near[term] += in_statement * stated + in_question * questioned
                around[term] += stated + questioned
        in_run[run].update(said[run, turn].keys())
        own[run, turn] = bm25(near, K1 * (1 - B + B * min(sizes[run, turn] / usual, 6)))
        wide[run, turn] = bm25(around, K1)
    whole = {run: bm25(counts, 2 * K1) for run, counts in in_run.items()}
    best_own, best_wide, best_whole = (max(each.values()) or 1 for each in (own, wide, whole))

    asks_when = re.search(_ASKS_WHEN, query.text)
    scores, reasons = {}, {}
    for place, passages in turns.items():
        document = passages[0].candidate.document
        dated = period.closeness(document.modified) if period else 0
        if not own[place] and dated < 0.5:
            continue
        is_named = document.speaker in named
        is_timed = bool(
            asks_when and any(re.search(_TELLS_WHEN, p.candidate.text) for p in passages)
        )
        scores[place] = (
            TURN * own[place] / best_own
            + WINDOW * wide[place] / best_wide
            + CONVERSATION * whole[place[0]] / best_whole
            + SPEAKER * is_named
            + DATE * dated
            + WHEN * is_timed
            + LENGTH * math.log(1 + min(sizes[place], 400) / 6)
        )
        because = {
            "follows or precedes a matching turn": own[place] and not said[place],
            f"said by {document.speaker}": is_named,
            "near the date asked for": dated >= 0.5,
            "mentions a time": is_timed,
        }
        reasons[place] = [reason for reason, applies in because.items() if applies]
    return scores, reasons


def _counts(concepts: list[Concept], passages: list[Analysed]) -> dict[str, tuple[float, float]]:
    """How often the turn has each concept, in statements and in questions."""
    found: dict[str, tuple[float, float]] = {}
    for passage in passages:
        questioned: Counter[str] | None = None
        for concept in concepts:
            options = [(concept.term, 1.0), *((phrase[0], SYNONYM) for phrase in concept.synonyms)]
            for term, weight in options:
                if count := passage.counts.get(term):
                    if questioned is None:
                        parts = re.split(r"(?<=[.!?\n])\s", passage.candidate.text)
                        questioned = Counter(terms(" ".join(p for p in parts if p.endswith("?"))))
                    before = found.get(concept.term, (0, 0))
                    here = (weight * (count - questioned[term]), weight * questioned[term])
                    found[concept.term] = (before[0] + here[0], before[1] + here[1])
    return found
