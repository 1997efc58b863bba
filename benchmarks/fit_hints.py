"""Fits the weights by which a hook guesses that a prompt is lasting. Run it after any change of
the signs or of the tuning statements. It never reads the statements that are kept aside.

It is a logistic regression in which one lasting sentence makes a prompt lasting.
"""

import json
import random
from collections import Counter
from pathlib import Path

import numpy

from anymo.learning.features import signs_in
from anymo.learning.hints import WEIGHTS
from anymo.learning.own_words import own_sentences

STATEMENTS = Path(__file__).with_name("statements")
FEWEST_PROMPTS = 3  # With a sign, for it to get a weight.
ASKED_IN_VAIN = 0.15  # The share of passing prompts that may cause a request.
SHRINKAGE = 3
FOLDS = 4
STEPS = 150
SCALE = 20  # Weights are whole numbers, and the smallest are dropped.

Example = tuple[list[set[str]], bool]


def statements(name: str) -> list[str]:
    """Return the prompts of one file, which has a JSON string on each line."""
    return list(map(json.loads, (STATEMENTS / f"{name}.jsonl").read_text("utf-8").splitlines()))


def fit(examples: list[Example]) -> dict[str, float]:
    counts = Counter(sign for sentences, _ in examples for sign in set().union(*sentences))
    signs = sorted(sign for sign, count in counts.items() if count >= FEWEST_PROMPTS)
    column_of = {sign: column for column, sign in enumerate(signs)}
    rows = [sentence for sentences, _ in examples for sentence in sentences]
    cells = [
        (row, column_of[sign])
        for row, each in enumerate(rows)
        for sign in sorted(each)
        if sign in column_of
    ]
    row_at, column_at = numpy.array(cells).T
    prompt_of = numpy.repeat(range(len(examples)), [len(sentences) for sentences, _ in examples])
    labels = numpy.array([is_lasting for _, is_lasting in examples])
    weights = numpy.zeros(len(signs))
    squares = weights + 1e-6
    for _ in range(STEPS):
        odds = numpy.exp(numpy.bincount(row_at, weights[column_at]).clip(-30, 30))
        totals = numpy.bincount(prompt_of, odds)
        errors = (totals / (1 + totals) - labels) / totals
        gradient = (
            numpy.bincount(column_at, (errors[prompt_of] * odds)[row_at]) + SHRINKAGE * weights
        )
        squares += gradient**2
        weights -= 0.7 * gradient / numpy.sqrt(squares)
    return dict(zip(signs, weights.tolist(), strict=True))


def threshold(examples: list[Example]) -> float:
    """Each prompt is scored by weights that were fitted without it."""
    scores: dict[bool, list[float]] = {True: [], False: []}
    for fold in range(FOLDS):
        weights = fit([each for n, each in enumerate(examples) if n % FOLDS != fold])
        for sentences, is_lasting in examples[fold::FOLDS]:
            sums = [sum(weights.get(sign, 0) for sign in signs) for signs in sentences]
            scores[is_lasting].append(max(sums))
    cut = float(numpy.quantile(scores[False], 1 - ASKED_IN_VAIN))
    noticed = numpy.mean(numpy.array(scores[True]) > cut)
    print(f"Cross-validated: {noticed:.1%} of the lasting, and {ASKED_IN_VAIN:.0%} of the passing")
    return cut


if __name__ == "__main__":
    labelled = [
        (list(signs_in(list(own_sentences(prompt)))), label == "lasting")
        for label in ("lasting", "passing")
        for prompt in statements(f"{label}-tuning")
    ]
    labelled = [example for example in labelled if example[0]]
    random.Random(1).shuffle(labelled)
    fitted = fit(labelled)
    fitted["#sentence"] -= threshold(labelled)
    whole = {sign: round(SCALE * weight) for sign, weight in fitted.items()}
    kept = {sign: weight for sign, weight in whole.items() if abs(weight) > 1}
    text = json.dumps(kept, ensure_ascii=False, indent=0, separators=(",", ":"))
    WEIGHTS.write_text(text + "\n", "utf-8")
