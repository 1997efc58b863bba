"""Tells which languages other than English a text is in, by its letters and its small words.

A statistical detector would do better on long texts, but a memory has a few words, and a hook
cannot wait for a model to load.
"""

from collections import Counter
from collections.abc import Collection

from anymo.search.text.vocabulary import STOP_WORDS

# Each is named as its stemmer is. These are written in Latin letters, as English is.
_LETTERS = {
    "czech": "áčďéěíňóřšťúůýž",
    "danish": "åæø",
    "dutch": "ëï",
    "finnish": "äö",
    "french": "àâçèéêëîïôœùû",
    "german": "äöüß",
    "hungarian": "áéíóöőúüű",
    "indonesian": "",
    "italian": "àèéìòù",
    "norwegian": "åæø",
    "polish": "ąćęłńóśźż",
    "portuguese": "áâãàçéêíóôõú",
    "romanian": "ăâîșşțţ",
    "spanish": "áéíñóú",
    "swedish": "åäö",
    "turkish": "çğıöşü",
}
_SMALL_WORDS = {
    "czech": """ale co jak jako je jsem jsme jsou kde kdo kdy která které který na nebo od po pro
        proč se si také tak ve ze že""",
    "danish": """af at blev de den der det en er et fra har hvad hvem hvor hvordan hvorfor ikke
        jeg kan med og også om på skal som til var vi""",
    "dutch": """aan bij dat de deze die een en het hoe ik maar met naar niet ook op te uit van
        voor waar waarom wanneer wat wie wij wordt zijn""",
    "finnish": """ei että ja jos kanssa kuin kuka kun miksi mikä milloin minä missä miten mitä
        mutta myös oli olen ovat se sekä tai tämä""",
    "french": """au aux avec ce cette comment dans de des du elle en est et il je la le les mais
        ne nous ou où par pas pour pourquoi quand que quel quelle qui sont sur un une vous""",
    "german": """aber auch auf aus bei das dass dem den der des die ein eine einem einen einer
        es für habe haben hat ich im ist mein meine mit nach nicht oder sich sie sind und vom von
        wann war warum welche wer werden wie wir wird wo wurde zu zum zur""",
    "hungarian": """az azt csak de egy és ez hogy hogyan hol ki meg mert mi miért mikor mint nem
        vagy van volt""",
    "indonesian": """ada adalah akan apa bagaimana dalam dan dari dengan di ini itu kami ke
        mana mengapa pada saya siapa tidak untuk yang""",
    "italian": """alla anche che chi come con da dei del della delle di dove gli ha ho il la le
        nel nella non per perché quando questo si sono un una è""",
    "norwegian": """av ble de den det en er et fra har hva hvem hvor hvordan hvorfor ikke jeg
        kan med og også om på skal som til var vi å""",
    "polish": """ale co czy dla dlaczego gdzie jak jest kiedy kto która który na nie od oraz po
        przez się są ze że""",
    "portuguese": """ao com como da das de dos ele em está eu foi mais mas na não onde os ou
        para pela pelo por porque quando que quem se são um uma é""",
    "romanian": """care ce cine cu cum când dar de din este în la nu pe pentru sau sunt să un
        unde și şi""",
    "spanish": """al como cómo con cuando cuándo de del dónde el en es esta está hay la las lo
        los mi más para pero por que qué quién se son su un una y yo""",
    "swedish": """att av de den det en ett från för har hur inte jag kan med när och också om på
        ska som till vad var varför vem vi är""",
    "turkish": """ama ben bir biz bu da daha de değil gibi hangi için ile kim mi nasıl ne neden
        nerede olan olarak ve veya çok""",
    "russian": """а бы был была были было в во вы где да для до если есть же за зачем и из или
        к как какая какие какой когда кто ли мне мой моя мы на не но о об он она они от по
        почему при с со так то у чем что это я""",
}
# English and code have these too, so they prove nothing.
_AMBIGUOUS = STOP_WORDS.union(
    """ada al ale ben biz care co com come comment con de del den der des die dos dove du el em
    en er es est et gibi ha hat hay il im la lo mi mint met min na ne non om op os par per po pour
    pro se si so son su te till um un van var vi volt war wat y yo""".split()
)
_SURE = 2  # So many signs settle it, even among English words.

LATIN = tuple(_LETTERS)
_WORDS = {language: frozenset(words.split()) for language, words in _SMALL_WORDS.items()}
_TELLING = frozenset().union(*_WORDS.values()) - _AMBIGUOUS


def languages_of(text: str) -> list[str]:
    """Return the languages that a text is most likely in. English and code give none."""
    words = text.lower().split()
    if text.isascii() and _TELLING.isdisjoint(words):  # Nearly all English, and quickly told.
        return []
    signs = _signs(words)
    if not signs:
        return []
    most = max(signs.values())
    if most < _SURE and any(len(word) > 2 for word in STOP_WORDS.intersection(words)):
        return []
    return [language for language in LATIN if signs[language] == most]


def languages_with_letters(word: str) -> list[str]:
    """Return the languages that have all of a lowercase word's letters beyond ASCII, if any."""
    unusual = _unusual_letters(word)
    return [name for name, letters in _LETTERS.items() if unusual and unusual <= set(letters)]


def small_words(words: Collection[str]) -> frozenset[str]:
    """Return the stop words of the language that some lowercase words are surely in."""
    signs = _signs(words)
    signs["russian"] *= _SURE  # No other letters look like these.
    return frozenset().union(*(_WORDS[name] for name, count in signs.items() if count >= _SURE))


def _signs(words: Collection[str]) -> Counter[str]:
    """Count each language's telling words, and one more if its letters are there."""
    signs = Counter[str]()
    for word in _TELLING.intersection(words):
        signs.update(language for language, known in _WORDS.items() if word in known)
    unusual = _unusual_letters("".join(words))
    if unusual:
        signs.update(name for name, letters in _LETTERS.items() if not unusual.isdisjoint(letters))
    return signs


def _unusual_letters(text: str) -> set[str]:
    if text.isascii():
        return set()
    return {letter for letter in set(text) if letter.isalpha() and not letter.isascii()}
