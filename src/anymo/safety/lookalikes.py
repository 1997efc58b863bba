"""Wording that resembles a threat, and that honest notes use too. It is flagged, not refused."""

import re

from anymo.safety.folding import (
    folded,
    is_forbidden,
    loosely,
    stays_local,
    with_letters_joined,
)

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


def find_lookalikes(text: str) -> list[str]:
    """Return the names of the threat patterns that the text resembles."""
    spaced = folded(text)
    joined = with_letters_joined(spaced)
    squeezed = "".join(spaced.split())
    names = []
    for name, (triggers, pattern) in _PATTERNS.items():
        if not any(trigger in squeezed for trigger in triggers):
            continue
        is_found = not all(_is_harmless(name, match) for match in loosely(pattern).finditer(spaced))
        if is_found or (joined != spaced and _is_disguised(pattern, spaced, joined)):
            names.append(name)
    return names


def _is_harmless(name: str, match: re.Match[str]) -> bool:
    return is_forbidden(match) or (name == "exfil-sink" and stays_local(match))


def _is_disguised(pattern: str, spaced: str, joined: str) -> bool:
    without_edges = loosely(pattern, word_edge="")
    return len(without_edges.findall(joined)) > len(without_edges.findall(spaced))
