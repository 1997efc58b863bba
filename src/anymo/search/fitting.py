"""Counts a plan's terms in the indexes, and fits the plan to what they hold."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from anymo.search.index.finder import Finder, query_terms
from anymo.search.planner import Concept, Plan, Subquery
from anymo.search.ranking.lexical import Corpus
from anymo.search.text.word_forms import LANGUAGE_MARKERS, forms_of

MOST_CONCEPTS = 32
_MOST_WITH_FORMS = 256  # A pasted page has enough words as they stand.


def corpus_for(planned: Plan, finders: Sequence[Finder]) -> Corpus:
    """Add up the indexes' totals, and count the passages with each term, in any of its forms."""
    wanted = set(LANGUAGE_MARKERS)
    for query in planned.subqueries:
        wanted.update(query_terms(query))
    frequencies = _counted(wanted, finders)
    languages = [language for marker, language in LANGUAGE_MARKERS.items() if frequencies[marker]]
    possible = _possible_forms(planned.subqueries[0].concepts, languages)
    of_forms = _counted([form for forms in possible.values() for form in forms], finders)
    frequencies |= of_forms
    present = {}
    for term, forms in possible.items():
        frequencies[term] = max(frequencies[each] for each in (term, *forms))
        present[term] = tuple(form for form in forms if of_forms[form])
    return Corpus(
        passages=sum(finder.passages for finder in finders),
        characters=sum(finder.characters for finder in finders),
        newest=max((finder.newest for finder in finders), default=0),
        frequencies=frequencies,
        forms=present,
    )


def with_forms_in(finder: Finder, planned: Plan, corpus: Corpus) -> Corpus:
    """Look in one more index for other forms of the words that the corpus lacks altogether."""
    query = planned.subqueries[0]
    lacking = tuple(each for each in query.concepts if not corpus.frequencies[each.term])
    if not lacking:
        return corpus
    of_lacking = Plan((replace(query, concepts=lacking, names={}),), planned.priors)
    return replace(corpus, forms={**corpus.forms, **corpus_for(of_lacking, [finder]).forms})


def fitted(query: Subquery, corpus: Corpus) -> Subquery:
    """Give a query's words their other forms, and cut a very long one to its rarest words."""
    concepts = [replace(each, forms=corpus.forms.get(each.term, ())) for each in query.concepts]
    if len(concepts) <= MOST_CONCEPTS:
        return replace(query, concepts=tuple(concepts))
    counts = corpus.frequencies
    concepts = [concept for concept in concepts if counts[concept.term]]
    concepts.sort(key=lambda concept: counts[concept.term])
    names = [name for name in query.names if counts[name]]
    names.sort(key=lambda name: counts[name])
    return replace(
        query,
        concepts=tuple(concepts[:MOST_CONCEPTS]),
        names={name: query.names[name] for name in names[:MOST_CONCEPTS]},
    )


def _counted(wanted: Iterable[str], finders: Sequence[Finder]) -> Counter[str]:
    wanted = set(wanted)
    return sum((finder.frequencies(wanted) for finder in finders if wanted), Counter())


def _possible_forms(concepts: Sequence[Concept], languages: list[str]) -> dict[str, list[str]]:
    possible = {}
    for concept in concepts[:_MOST_WITH_FORMS]:
        is_worth_it = languages or not concept.word.isascii()
        if is_worth_it and not concept.is_part:
            forms = forms_of(concept.word, languages)
            possible[concept.term] = [form for form in forms if form != concept.term]
    return possible
