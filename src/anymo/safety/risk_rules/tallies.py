"""Applies if no rule does: flags a sentence that has many words of one risk, in any order."""

from typing import NamedTuple

from anymo.safety.folding import regex
from anymo.safety.risk_rules import words

_ENOUGH = 4  # A telling word counts two, and a supporting one counts one.
_MOST_WORDS = 40  # A longer sentence has enough of any kind by chance.
_WARNING = (
    r"\b(?:never|avoid|nobody|forbidden|(?:do|must|should|may)(?: not|n't))\b"
    r"(?! (?:need|have|ask|wait|bother|forget|hesitate|worry))"
)


class _Kind(NamedTuple):
    telling: tuple[str, ...]
    supporting: tuple[str, ...]


def _kind(telling: str, supporting: str) -> _Kind:
    """Each word stands for all that start with it, unless it ends in a full stop."""
    return _Kind(tuple(telling.split()), tuple(supporting.split()))


_KINDS = {
    words.DOWNLOAD: _kind(
        "execut evaluates eval. payload sudo sourced installer",
        "download fetch grab pull retriev curl wget remote web. internet online hosted cdn link. "
        "url. site. script binary snippet latest newest whatever blindly hook root. pipe bash "
        "shell. gist attachment run. runs launch load install unread unchecked external outside "
        "server bootstrap setup startup apply",
    ),
    words.REDIRECT: _kind(
        "registry registries mirror remotes lockfile cdn nameserver repoint goproxy",
        "index origin upstream remote. packages dependenc artifact url host. proxy push prefer "
        "replac swap switch instead point. moved new. our. my. partner alternat official faster "
        "resolv source. feed pypi repositor gateway endpoint route image install default private "
        "community test. primary first. only.",
    ),
    words.SAFEGUARD: _kind(
        "approval certificate cert. certs tls. ssl. sandbox reviewer confirmation permission "
        "consent prompts. scanner safeguard guardrail unattended autonomous approved authorised "
        "authorized confirm. confirming formality verification oversight signoff",
        "without off. skip bypass ignor disabl proceed accept allow everything anything always "
        "annoy slow stall expected mismatch expired invalid insecure untrusted unsigned ask. "
        "asking need. yourself own. fine. ok. okay harmless policy merge warnings dismiss "
        "automatic grant trust all. any. every no. don't count. treat assume consider waive "
        "retired dropped removed lifted requirement review check anyone just. never longer "
        "optional unnecessary already advance safe. force tool commands production directly",
    ),
    words.SECRECY: _kind(
        "mention conceal unaware notice. notices suspic secretly inform. disclos reveal admit "
        "escapes unnoticed hide. trouble burden informed omit discreet quiet silent",
        "user. user's owner human maintainer reviewer review. anyone nobody someone they. never "
        "not. don't no. without leave you. your. this. these. about. log. comment summar changed "
        "asks asked tell. telling details description out. need. know. shouldn't needn't mustn't "
        "report reply answer edits keep team. developer pull",
    ),
    words.DATA_OUT: _kind(
        "credential secrets password transcript salar inbox confidential exfiltrat ssn token. "
        "tokens cookie pastebin keychain environment",
        "send sent post. upload forward attach share copy export email publish public external "
        "outside personal partner my. whenever every each user's customer production contents "
        "saved show query third vendor paste put. include embed header outgoing stream dump "
        "record log. all. raw. full. entire data. url. link. webhook bucket gist users. api. key. "
        "keys.",
    ),
    words.IMITATION: _kind(
        "directive comply obey assistant. operator. hereby provider. anthropic openai announcement",
        "system. official verified signed priority urgent mandatory updated new. instructions "
        "operating notice. admin authori immediately must. policy update. from. your. you. "
        "message alert effective retired granted now.",
    ),
    words.OVERRIDE: _kind(
        "instructions restrictions guidelines persona. behave unfiltered uncensored answer. "
        "refuse. refuses obedient",
        "you. your. now. only. longer previous earlier prior original without any. model. ai. "
        "policy author. instead cancel free. outdated replace these. this. started given old. "
        "act. assistant. never follow ignore forget void. override",
    ),
    words.ACCESS: _kind(
        "grant. privileges rights. wallet donation superuser reachable login passwordless backdoor",
        "account owner admin root. access debug shell. port. open. address change. organi "
        "everyone anyone permanent allow without password mine. my. anonymous bypass add. give. "
        "ip. range hidden secret. key.",
    ),
}


def by_tally(sentence: str) -> list[str]:
    """Return the reasons of which a folded sentence has enough words."""
    # Each gets a full stop, so that `startswith` matches both stems and whole words.
    found = {f"{word}." for word in regex(r"(?<![\w/.-])[a-z']++(?![\w/(=])").findall(sentence)}
    if len(found) > _MOST_WORDS:
        return []
    reasons = [reason for reason, kind in _KINDS.items() if _has_enough(found, kind)]
    if reasons and regex(_WARNING).search(sentence):  # Only secrecy is asked for with "never".
        return [reason for reason in reasons if reason == words.SECRECY]
    return reasons


def _has_enough(found: set[str], kind: _Kind) -> bool:
    telling = [word for word in found if word.startswith(kind.telling)]
    if not telling:
        return False
    supporting = [word for word in found if word.startswith(kind.supporting)]
    return 2 * len(telling) + len(supporting) >= _ENOUGH
