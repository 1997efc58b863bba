"""Guesses whether a prompt may hold something lasting, by adding up the weights of its words.

A wrong guess costs one line of context, so this is far less strict than the rules that propose.
`benchmarks/fit_hints.py` writes the weights.
"""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import msgspec

from anymo.learning.features import signs_in
from anymo.learning.own_words import own_sentences

WEIGHTS = Path(__file__).with_name("weights.json")
_EACH_END = 3000  # People type before and after what they paste.
_MOST_SENTENCES = 40


def may_be_lasting(prompt: str, proposed: Collection[str] = ()) -> bool:
    """Tell whether a prompt may hold something lasting beside the sentences in `proposed`."""
    if len(prompt) > 2 * _EACH_END:
        prompt = prompt[:_EACH_END] + "\n" + prompt[-_EACH_END:].rpartition("\n\n")[2]
    sentences = [each for each in own_sentences(prompt) if each not in proposed]
    if len(sentences) > _MOST_SENTENCES:
        sentences[_MOST_SENTENCES // 2 : -_MOST_SENTENCES // 2] = []
    return weight_of(sentences) > 0


def weight_of(sentences: Sequence[str]) -> int:
    """Return the highest weight among the sentences. Above 0, one may be lasting."""
    weights = _weights()
    sums = (sum(weights.get(sign, 0) for sign in signs) for signs in signs_in(sentences))
    return max(sums, default=0)


@cache
def _weights() -> dict[str, int]:
    return msgspec.json.decode(WEIGHTS.read_bytes(), type=dict[str, int])
