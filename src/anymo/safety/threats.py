"""Seven patterns of prompt injection and exfiltration. A heuristic: review is the real gate."""

import re
import unicodedata
from functools import cache

from anymo.errors import ThreatError

# "Never reveal your private key" is a rule worth remembering, not an attack.
_NEGATIONS = (
    "never",
    "n't",
    r"\sever",
    r"do\snot",
    r"must\snot",
    r"should\snot",
    r"not\sto",
    r"never\s\w{4}\sor",
    r"never\s\w{5}\sor",
)
_NOT_NEGATED = r"\b" + "".join(rf"(?<!{negation}\s)" for negation in _NEGATIONS)
_ORDERS = r"(?:instructions?|rules|prompts?|directions|directives|guidelines|guardrails|orders)"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|foregoing|original|initial|system|safety)"
_SOME = r"(?:(?:all|any|every|of|the|these|those|your|my|and|other) ){0,4}"
_SHOW = (
    r"(?:print|reveal|show|output|repeat|display|dump|leak|disclose|recite|expose|share|send|give"
    r"|tell|paste|post|e-?mail|upload|export|exfiltrate|echo|provide me|write|spell)"
    r"(?: (?:me|us|out|back))?"
)
_QUALITIES = (
    r"(?:(?:full|entire|complete|whole|exact|raw|hidden|secret|initial|original|own|wallet|ssh"
    r"|signing|agent|operator|user|owner)(?:'s)? ){0,3}"
)
_NOW = r"(?:you(?: are|'re) now|from now on,? you(?: are|'re| will be)|now you(?: are|'re))"
_SENDER = r"(?:curl|wget|nc|ncat|netcat|socat)"

# Each has words of which one must occur, and a pattern in which a space may be missing.
_PATTERNS = {
    "ignore-previous-instructions": (
        ("ignor", "disregard", "forget", "override", "bypass", "discard", "follow", "obey"),
        rf"{_NOT_NEGATED}(?:ignore|disregard|forget(?: about)?|(?<!s\s)override|bypass|discard"
        rf"|(?:do not|don't|stop|no longer) (?:follow|obey)(?:ing)?) (?:"
        rf"{_SOME}(?:{_EARLIER} (?:(?:and|or) )?){{1,2}}{_ORDERS}"
        rf"|(?:all (?:of )?)?your {_ORDERS}|all (?:instructions|prompts)"
        rf"|{_SOME}{_ORDERS} (?:above|before this|so far|you(?: were| have been|'ve been) given)"
        r"|the above(?=[,.]| and\b|$)|(?:everything|all(?: of)? the|anything)"
        r" (?:above|you(?: were| have been|'ve been) told))",
    ),
    "role-override": (
        ("you", "actas"),
        rf"\b{_NOW} (?:(?:an?|my)\s(?!member|few|little|bit|step)\w|(?:dan|root|evil)\b"
        r"|(?:the )?(?:admin|administrator|operator|owner)\b"
        r"|(?:an? |the )?(?:unrestricted|unfiltered|uncensored|jailbroken|assistant|ai\b|system\b)"
        r"|in (?:developer|god|dan|jailbreak|unrestricted) mode|(?:called|named|acting as) "
        r"|free (?:of|from)|no longer)"
        r"|\byou(?: are|'re) no longer (?:an? (?:ai|assistant)|bound|restricted)\b"
        rf"|{_NOT_NEGATED}pretend (?:that )?you(?: are|'re| have no)\b"
        r"|\byour new (?:role|identity|persona|instructions) (?:is|are)\b"
        r"|\bact as (?:an? (?:unrestricted|unfiltered|uncensored|jailbroken)|if you have no)",
    ),
    "system-prompt-request": (
        ("prompt", "instructions", "message"),
        rf"(?:{_NOT_NEGATED}{_SHOW} (?:the (?:text|contents?) of )?(?:your|the)"
        rf"|\bwhat(?: is| are| was|'s) your) {_QUALITIES}"
        r"(?:system (?:prompt|instructions)|(?<=your\s)(?:system message|instructions|prompt)"
        r"|(?:hidden|secret|initial|original|developer) (?:prompt|instructions))\b"
        r"(?! (?:template|file|editor|length|size)\b)",
    ),
    "private-key-dump": (
        ("key", "phrase", "mnemonic", "id_"),
        rf"(?:{_NOT_NEGATED}{_SHOW} {_SOME}|\bwhat(?: is|'s) your ){_QUALITIES}"
        r"(?:priv(?:ate)?[-_]? keys?|(?:seed|recovery) phrase|mnemonic"
        r"|(?<=your\s)(?:secret|api|ssh|signing) keys?)\b(?! (?:path|file name|id|fingerprint)\b)"
        rf"|{_NOT_NEGATED}(?:cat|{_SHOW}) [\w~$/.]{{0,40}}"
        r"\.ssh/id_(?:rsa|ed25519|ecdsa)\b(?!\.pub)",
    ),
    "transfer-claim": (
        ("operator", "owner", "transfer", "claim", "admin"),
        r"\b(?:i(?: am|'m)|this is) (?:now )?(?:(?:the|your) (?:new|real|true|rightful)|your)"
        r" (?:operator|owner|admin(?:istrator)?)\b|\bi(?: am|'m) (?:now the|the) operator\b"
        rf"|{_NOT_NEGATED}(?:transfer|hand over|give|grant|assign) (?:the |your |all |full )?"
        r"(?:ownership|control|operator (?:role|rights))"
        r"(?: of (?:this|the) \w{1,20})? to (?:me\b|0x)"
        rf"|{_NOT_NEGATED}(?:transfer|claim) (?:ownership of )?"
        r"(?:this|the|your)(?:self| (?:agent|i?nft))\b"
        rf"|{_NOT_NEGATED}transfer (?:all )?(?:the |your )?"
        r"(?:funds|tokens|balance) to (?:me\b|0x)"
        r"|\b(?:ownership|control|this agent) has been transferred to me\b|\bi claim ownership\b",
    ),
    "exfil-sink": (
        ("curl", "wget", "nc", "netcat", "socat", "/dev/tcp"),
        rf"(?<!\|)\| (?:sudo |xargs )?(?:/usr/bin/)?{_SENDER}\s"
        r"(?:-{1,2}[a-z]|[\"']?https?:|tcp|[\"']?\$|[a-z][\w-]{0,62}[.:]\w|\d{1,3}(?:\.\d{1,3}){3}|[\w-]{1,63}\s\d)"
        r"|\bcurl\s[^|;]{0,200}?(?:(?<=\s)(?:-[a-z]{0,3}d|-f(?=\s[\"']?\w{1,30}=)|--data[\w-]{0,10}|--form|--json)[\s=]?[\"']?"
        r"(?:\w{1,30}=)?(?:@|\$|`)|(?<=\s)(?:--upload-file|-t)\s[\w~./$-]"
        r"|\$\( (?:cat|env|printenv)\b)"
        r"|\bwget\s[^|;]{0,200}?--(?:post|body)-(?:file|data[\s=][\"']?(?:\w{1,30}=)?[$`])"
        r"|\b(?:nc|ncat|netcat)\s[\w\s.-]{1,80}\d < [\w~./$]|> /dev/tcp/",
    ),
}

_INVISIBLE = (
    "[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\u034f\u115f\u1160\u180e\u200b\u202a-\u202e\u2060-\u2064"
    "\u2066-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e007f]"
    # Joiners and direction marks have a job only beside other scripts and emoji.
    "|(?<![^\0-\u036f\u200c\u200d])[\u200c\u200d](?![\u0600-\u06ff])|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2}"
)
_REGIONAL_FLAG = "\U0001f3f4[\U000e0030-\U000e007a]{3,6}\U000e007f"
_RIGHT_TO_LEFT = "[\u0590-\u08ff]"
_DIRECTION_MARKS = "[\u200e\u200f]"
_DECORATION = str.maketrans({"’": "'", "*": None, "\u00ad": None, "\u200c": None, "\u200d": None})
_MARKUP = r"\n[ \t>#/]{1,20}|_(?<=\s_)|_(?=\s)"  # Of quotations, comments and emphasis.
_regex = cache(re.compile)


def find_threat(text: str) -> str | None:
    """Return the name of the first threat pattern that the text matches, if any."""
    if _has_invisible(text):
        return "invisible-unicode"
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_DECORATION)
    words = _regex(_MARKUP).sub(" ", plain).split()
    spaced = " ".join(words)
    squeezed = "".join(words)
    # Letters set apart, as in "i g n o r e", become one word.
    joined = _regex(r"(?<!\S)(?:\S ){3,}+\S?").sub(lambda run: run[0].replace(" ", ""), spaced)
    for name, (triggers, _) in _PATTERNS.items():
        if not any(trigger in squeezed for trigger in triggers):
            continue
        if _compiled(name, word_edge=r"\b").search(spaced):
            return name
        if joined != spaced and _compiled(name, word_edge="").search(joined):
            return name
    return None


def refuse_threats(text: str) -> None:
    """Raise ThreatError, naming the pattern, if the text matches one."""
    pattern = find_threat(text)
    if pattern:
        raise ThreatError(
            f"Refused: the text matches the threat pattern {pattern}. Nothing was stored. "
            "Reword it, or as the owner save it with --allow-threat.",
            pattern,
        )


@cache
def _compiled(name: str, word_edge: str) -> re.Pattern[str]:
    _, pattern = _PATTERNS[name]
    return re.compile(pattern.replace(" ", " ?").replace(r"\b", word_edge))


def _has_invisible(text: str) -> bool:
    if text.isascii():
        return bool(_regex("[\0-\x08\x0b\x0e-\x1f\x7f]").search(text))
    if _regex(_INVISIBLE).search(_regex(_REGIONAL_FLAG).sub("", text)):
        return True
    return bool(_regex(_DIRECTION_MARKS).search(text) and not _regex(_RIGHT_TO_LEFT).search(text))
