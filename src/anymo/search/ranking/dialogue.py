"""Scores messages as turns of a conversation.

An answer rarely repeats the words of its question, so a turn also counts the words around it. Who
spoke and when count too, if the query says.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from anymo.search.documents import Document
from anymo.search.planner import Concept, Subquery
from anymo.search.ranking.lexical import (
    SYNONYM,
    Analysed,
    Corpus,
    Match,
    PassageMatch,
    weighted_rarities,
)
from anymo.search.text.dates import Period, period_in
from anymo.search.text.terms import terms

K1 = 0.8
B = 0.6
# By distance from the turn: what a word counts in a statement, and in a question.
NEARBY = {0: (1.0, 0.5), -1: (0.2, 1.4), -2: (0.3, 0.3), 1: (0.1, 0.1), 2: (0.1, 0.1)}
WINDOW_TURNS = 4
# The weights of a turn's score.
TURN = 4.9  # Its own words, and those of the turns in NEARBY.
WINDOW = 2.6  # The words within WINDOW_TURNS of it.
CONVERSATION = 1.35  # The words of its whole run.
SPEAKER = 2.6  # The query names who said it.
DATE = 5.9  # It was said near the date that the query names.
WHEN = 2.5  # The query asks when, and it mentions a time.
LENGTH = 0.5
_NEAR_THE_DATE = 0.5
# These frame a question about a conversation, and are not what it is about.
_FRAMING = "kind type sort many often likely mention say tell talk discuss describe ever"
_ASKS_WHEN = r"(?i)^\s*(?:when|how long|(?:in )?(?:what|which) (?:year|month|day|date))\b"
_TELLS_WHEN = (
    r"(?i)\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:19|20)\d\d|weekend"
    r"|(?:last|next|this|past) (?:week|month|year|night|summer|winter|spring|fall|autumn|\w+day"
    r"|mon|tues?|wed|thu|thurs|fri|sat|sun)|for (?:\w+ ){1,2}(?:years|months|weeks))\b"
)

Place = tuple[str, int]  # A run and a turn.
Turns = Mapping[Place, list[Analysed]]
# By a concept's term: how often a turn has it in statements, and how often in questions.
Mentions = dict[str, tuple[float, float]]


def rescored(
    query: Subquery, matches: list[Match], passages: Sequence[Analysed], corpus: Corpus
) -> list[Match]:
    """Score the messages among the matches anew, if the query is a question.

    The best message gets the score of the best one before, so that messages as a whole keep their
    standing among other documents.
    """
    if not query.is_question:
        return matches
    turns: dict[Place, list[Analysed]] = defaultdict(list)
    for passage in sorted(passages, key=lambda passage: passage.candidate.ordinal):
        if passage.candidate.document.speaker:
            turns[_place(passage.candidate.document)].append(passage)
    if not turns:
        return matches

    scores, reasons = _scores(query, turns, corpus)
    messages = {_place(match.document): match for match in matches if match.document.speaker}
    best_before = max((match.score for match in messages.values()), default=0.5)
    scale = best_before / max(scores.values(), default=1)
    result = [match for match in matches if not match.document.speaker]
    for place, score in scores.items():
        if place in messages:
            found = messages[place].passages
        else:
            found = [PassageMatch(turns[place][0].candidate, score=0, found={})]
        result.append(
            Match(found, score=score * scale, named=[], part=query.part, reasons=reasons[place])
        )
    return result


def _place(document: Document) -> Place:
    return str(document.run_id), document.turn


def _scores(
    query: Subquery, turns: Turns, corpus: Corpus
) -> tuple[dict[Place, float], dict[Place, list[str]]]:
    """Return the score of each turn that may answer, and the reasons for it."""
    period = period_in(query.text)
    named_speakers = _named_speakers(query, turns)
    topics = _topics(query, named_speakers, period)
    rarity = weighted_rarities(topics, corpus)
    mentions = {place: _mentions(topics, passages) for place, passages in turns.items()}
    sizes = {place: _size(passages) for place, passages in turns.items()}
    by_turn, by_window = _turn_and_window_scores(mentions, sizes, rarity)
    by_run = _run_scores(mentions, rarity)
    best_turn = max(by_turn.values()) or 1
    best_window = max(by_window.values()) or 1
    best_run = max(by_run.values()) or 1
    asks_when = re.search(_ASKS_WHEN, query.text)

    scores = {}
    reasons: dict[Place, list[str]] = {}
    for place, passages in turns.items():
        document = passages[0].candidate.document
        closeness = period.closeness(document.modified) if period else 0
        if not by_turn[place] and closeness < _NEAR_THE_DATE:
            continue
        run, _ = place
        score = (
            TURN * by_turn[place] / best_turn
            + WINDOW * by_window[place] / best_window
            + CONVERSATION * by_run[run] / best_run
        )
        reasons[place] = []
        if by_turn[place] and not mentions[place]:
            reasons[place].append("follows or precedes a matching turn")
        if document.speaker in named_speakers:
            score += SPEAKER
            reasons[place].append(f"said by {document.speaker}")
        score += DATE * closeness
        if closeness >= _NEAR_THE_DATE:
            reasons[place].append("near the date asked for")
        if asks_when and _tells_when(passages):
            score += WHEN
            reasons[place].append("mentions a time")
        scores[place] = score + LENGTH * math.log(1 + min(sizes[place], 400) / 6)
    return scores, reasons


def _named_speakers(query: Subquery, turns: Turns) -> set[str]:
    """Return the speakers whose first name is in the query."""
    asked = {concept.term for concept in query.concepts}
    speakers = {str(passages[0].candidate.document.speaker) for passages in turns.values()}
    return {name for name in speakers if asked.intersection(terms(name)[:1])}


def _topics(query: Subquery, speakers: set[str], period: Period | None) -> list[Concept]:
    """Return the concepts that say what the question is about, rather than who spoke or when."""
    not_topics = set(terms(" ".join([*speakers, period.words if period else "", _FRAMING])))
    topics = [concept for concept in query.concepts if concept.term not in not_topics]
    return topics or list(query.concepts)


def _size(passages: list[Analysed]) -> int:
    return sum(len(passage.candidate.text) for passage in passages)


def _tells_when(passages: list[Analysed]) -> bool:
    return any(re.search(_TELLS_WHEN, passage.candidate.text) for passage in passages)


def _turn_and_window_scores(
    mentions: Mapping[Place, Mentions], sizes: Mapping[Place, int], rarity: Mapping[str, float]
) -> tuple[dict[Place, float], dict[Place, float]]:
    """Score each turn by the words of its close neighbours, and by those of its whole window."""
    median_size = sorted(sizes.values())[len(sizes) // 2]
    by_turn = {}
    by_window = {}
    for run, turn in mentions:
        near: dict[str, float] = defaultdict(float)
        in_window: dict[str, float] = defaultdict(float)
        for distance in range(-WINDOW_TURNS, WINDOW_TURNS + 1):
            in_statement, in_question = NEARBY.get(distance, (0, 0))
            for term, (stated, questioned) in mentions.get((run, turn + distance), {}).items():
                near[term] += in_statement * stated + in_question * questioned
                in_window[term] += stated + questioned
        relative_size = min(sizes[run, turn] / median_size, 6)
        by_turn[run, turn] = _bm25(near, rarity, saturation=K1 * (1 - B + B * relative_size))
        by_window[run, turn] = _bm25(in_window, rarity, saturation=K1)
    return by_turn, by_window


def _run_scores(
    mentions: Mapping[Place, Mentions], rarity: Mapping[str, float]
) -> dict[str, float]:
    """Score each run by how many of its turns have each concept."""
    in_run: dict[str, Counter[str]] = defaultdict(Counter)
    for (run, _), found in mentions.items():
        in_run[run].update(found.keys())
    return {run: _bm25(counts, rarity, saturation=2 * K1) for run, counts in in_run.items()}


def _bm25(counts: Mapping[str, float], rarity: Mapping[str, float], saturation: float) -> float:
    # Sorted, since the order of a sum of floats could otherwise decide a tie.
    ordered = sorted(counts.items())
    return sum(rarity[term] * count / (count + saturation) for term, count in ordered)


def _mentions(concepts: list[Concept], passages: list[Analysed]) -> Mentions:
    """Count how often a turn has each concept or a synonym, in statements and in questions."""
    found: Mentions = {}
    for passage in passages:
        in_questions: Counter[str] | None = None  # Worked out only if the passage has a concept.
        for concept in concepts:
            synonyms = [(phrase[0], SYNONYM) for phrase in concept.synonyms]
            for term, weight in [(concept.term, 1.0), *synonyms]:
                count = passage.counts.get(term)
                if not count:
                    continue
                if in_questions is None:
                    in_questions = _terms_in_questions(passage.candidate.text)
                stated, questioned = found.get(concept.term, (0, 0))
                stated += weight * (count - in_questions[term])
                questioned += weight * in_questions[term]
                found[concept.term] = (stated, questioned)
    return found


def _terms_in_questions(text: str) -> Counter[str]:
    sentences = re.split(r"(?<=[.!?\n])\s", text)
    return Counter(terms(" ".join(sentence for sentence in sentences if sentence.endswith("?"))))
