"""Shortcuts in making terms give what the long way gives."""

from itertools import product

import pytest

from anymo.search.text.sieve import Sieve
from anymo.search.text.terms import terms

ROOTS = ["", "a", "t", "hop", "cop", "possi", "relat", "controll", "sens", "analo", "agr"]
ENDINGS = """s ies sses y ys ed eed ing ating bling izing ational tional ency ancy izer bly ably
    ally ently ely ously ization ation ator alism iveness fulness ousness ality ivity bility
    bilities gy icate ative alize icity ical ful ness ement ion e le ble""".split()


def test_a_word_is_found_by_its_term_whatever_the_stemmer_did_to_its_ending():
    for root, ending in product(ROOTS, ENDINGS):
        word = root + ending
        assert Sieve(terms(word)).terms(word) == terms(word), word


@pytest.mark.parametrize(
    "word", ["parse_HTTPCookies", "_re_try_", "C++", "c#", "utf8", "Größe", "a" * 80, "x+y#z"]
)
def test_a_word_is_found_by_any_of_its_parts(word):
    for term in terms(word):
        assert Sieve([term]).terms(word) == terms(word)


def test_another_word_parts_two_wanted_ones_and_punctuation_does_not():
    sieve = Sieve(["token", "rotat"])
    assert sieve.terms("tokens # + _ rotation") == ["token", "rotat"]
    assert sieve.terms("tokens need rotation") == ["token", "-", "rotat"]


@pytest.mark.parametrize("text", ["don’t—stop", "Größe…c++", "пароль→ключ", "a§b", "x²_y"])
def test_european_text_has_the_same_terms_beside_another_script(text):
    assert terms(f"{text}—密") == [*terms(text), "密"]
