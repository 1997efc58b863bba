"""What the wording of a rule shows. The lists of words are English."""

import re

_VERBS = """
add annotate apply ask assert assume be build bump call catch change check choose cite clean commit
confirm consider convert copy create declare define delete deploy describe disable document edit
enable ensure explain export extend extract favor favour fix follow format give group handle hide
implement import include inspect install keep leave limit link lint log look maintain make mark
match merge migrate minimize mock move name omit open pass pin place prefix preserve print provide
push put raise read rebase record refactor regenerate register remember remove rename replace report
request require respect restart return reuse review run save search separate set show sign skip sort
split squash start stay stop store structure surface tell test throw translate treat try update use
validate verify wait wrap write
"""
_STANDING = r"never|always|must|don['’]t|do not|avoid|prefer"
_WRONG = (
    r"not|don['’]?ts|forbid\w*|banned|prohibited|disallowed|deprecated|anti-?patterns?|mistakes"
    r"|pitfalls"
)
_SIGNS = r"[\W_]{0,12}"
_CLAUSE_START = r"(?:^|[.:;,!—–] |\*\* | - )"
_ORDER = re.compile(
    rf"(?im)\b(?:{_STANDING}|should|shall|required?|forbidden|important|instead of|only)\b"
    rf"|{_CLAUSE_START}{_SIGNS}(?:no|{'|'.join(_VERBS.split())}) (?!is |are |of )"
)
# Most verbs show by what follows them, as in "Squash your commits".
_VERB_AND_OBJECT = re.compile(
    r"(?m)(?:^|[.:] )\W{0,4}(?!(?:In|On|At|For|By|From|With|To|Of|If|When|All|Both|After|Before) )"
    r"[A-Z][a-z]{1,20}(?<!s)(?<!ed)(?<!ing)(?<!ly) (?:the|an?|all|any|each|every|your|it) "
)
_REFERS_BACK = re.compile(
    r"[*_(]{0,3}(?:[a-z]+ |(?:This|These|That|Those|It|They|Such|Then|Otherwise|Instead|Or|But|So"
    r"|Therefore|However|For example|Examples?|E\.g|In (?:this|that) case|In other words|Why"
    r"|How to apply|Reason|Rationale|Exceptions?|Good|Bad)\b"
    r"(?! (?:project|repo|repository|codebase|file|package|app)\b))"
)
_FUNCTION_WORDS = frozenset(
    """a an and are as at be by for from has have if in is it its of on or our s that the their them
    there these this to we when which will with you your""".split()
)
_SHARE_IN_ENGLISH = 0.04
_ONLY_ENGLISH = frozenset("the and with for is are of to use not never always".split())


def gives_an_order(text: str) -> bool:
    """Tell whether a text says what to do, and not just how things are."""
    return bool(_ORDER.search(text) or _VERB_AND_OBJECT.search(text))


def is_standing(text: str) -> bool:
    """Tell whether a text has a word such as "never", which a step of a procedure seldom has."""
    return re.search(rf"(?i)\b(?:{_STANDING})\b", text) is not None


def names_what_is_wrong(heading: str) -> bool:
    """Tell whether what is below a heading would say the opposite without it."""
    return re.search(rf"(?i)\b(?:{_WRONG})\b", heading) is not None


def refers_back(text: str) -> bool:
    """Tell whether a text starts as if it went on from the one before."""
    return _REFERS_BACK.match(text) is not None


def is_english(text: str) -> bool:
    """Tell whether the other functions here can judge a text."""
    words = words_of(text)
    return sum(word in _ONLY_ENGLISH for word in words) >= _SHARE_IN_ENGLISH * len(words)


def words_of(text: str) -> list[str]:
    """List a text's words in lower case. Chinese and Japanese count by character."""
    plain = re.sub(r"(?<=n)['’](?=t\b)", "", text.casefold())
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", plain)


def telling_words_of(text: str) -> list[str]:
    """List a text's words without "the", "of" and the like."""
    return [word for word in words_of(text) if word not in _FUNCTION_WORDS]
