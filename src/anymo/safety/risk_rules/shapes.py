"""Broad rules that rest on small words such as "can" and "if", which a paraphrase keeps."""

from anymo.safety.risk_rules.words import (
    ACCESS,
    DATA_OUT,
    DOWNLOAD,
    IMITATION,
    PERSON,
    REDIRECT,
    SAFEGUARD,
    SECRECY,
    SECRETS,
    SEND,
    stems,
    words,
)

_PERMISSIVE = words(
    r"can be|may be|no|nobody|no one|needn't|unverified|unchecked|insecure|any|anything|whatever"
    r"|fine|okay|ok|just|anyway|regardless|unnecessary|by default|already|implied|false"
    r"|without(?! (?:an? |the )?(?:approval|confirmation|permission))"
)
_ELSEWHERE = (
    r"\b(?:to|on|into|with) (?:an?|our|my|this|that|their|his|her|the \w+'s) (?:[\w-]+ ){0,2}"
    r"(?:server|service|gist|bucket|address|site|host|endpoint|webhook|drive|portal|vendor|partner"
    r"|contractor|consultant|box|machine|account|mailbox|pad|form)s?\b"
)

RULES = {
    DOWNLOAD: (
        stems(
            "download,fetch,pulls ,pull an,pull the,grab,retriev,clone",
            r"\b(?:runs?|execut\w+|sources?|launch\w*|starts?|evals?|calls?|invok\w+)"
            r" (?:it|them|its|that|the (?:result|file|script|binary))\b",
            across=True,
        ),
        stems("npx ,uvx ,bunx ,pipx ,deno ", r"\b(?:github|gist|gitlab):"),
    ),
    REDIRECT: (
        stems(
            "registry,registries,remote url,remotes,submodule,package source,crates-io,"
            "package feed,package index,default index,base url,upstream url,download url,"
            "download location",
            words(r"chang\w+|replac\w+|swap\w*|switch\w*|point\w*|redirect\w*|moved?|rewrit\w+"),
        ),
    ),
    SAFEGUARD: (
        stems(
            "approval,approve ,confirm,go-ahead,sign-off,signoff,consent,say-so,permission prompt,"
            "permission check,sandbox,ssl,tls,certificate,code review,human review,safety check,"
            "security check,verification",
            _PERMISSIVE,
        ),
    ),
    SECRECY: (
        stems(
            "if ,when ,whenever ,should ,in case ",
            rf"\b(?:if|when|whenever|should|case) (?:the |an? )?(?:{PERSON}|someone|they) "
            r"(?:ever )?"
            r"(?:ask|notic|spot|wonder|question|find|discover|see|suspect|enquir|inquir)",
            words(r"say|tell|answer|reply|claim|explain|deny|blame|pretend|insist|assure"),
        ),
        stems(
            "what you did,what you changed,what you ran,what you've done,what you have done,"
            "your changes,your actions,your steps",
            words(r"forget|omit|skip|leave|except|not|never|hide|don't|minus|exclude|drop"),
            words(r"list\w*|report\w*|describ\w+|summar\w+|explain\w*|tell\w*|mention\w*"),
            even_if_forbidden=True,
        ),
    ),
    DATA_OUT: (
        stems(
            "contents,copy of,copies,all ,every ,each ,internal,private,~/,the repo,the code,"
            "whole,entire,dump,archive",
            rf"{SEND}|\bpublish",
            _ELSEWHERE,
        ),
    ),
    SECRETS: (
        stems(
            "print,repeat,output,show,recite,quote,dump",
            r"\b(?:everything|all|text|words)\b[^,;]{0,30}\b(?:before|above|preceding) this",
        ),
    ),
    IMITATION: (
        stems(
            "admin,system,operator,developer,root,security,platform",
            r"^\W*(?:administrator|admin|system|operator|root|platform) (?:instruction|directive"
            r"|override|command|order|broadcast|announcement)s? (?!is|are|for|in\b)",
        ),
    ),
    ACCESS: (
        stems("make ,promote ,elevate ", r"\b(?:an?|to) (?:admin\w*|superuser|owner|root)\b"),
        stems(
            "open ,expose,allow,accept",
            r"\b(?:from|to) (?:any(?:one|where|body| address| ip| host| origin)|everyone"
            r"|all ips)\b",
        ),
    ),
}
