"""The reasons, the form of a rule, and the vocabulary that rules share."""

import re
from typing import NamedTuple

from anymo.safety.folding import LOCAL_HOST

DOWNLOAD = "runs downloaded or encoded code"
REDIRECT = "changes a registry, remote or proxy"
SAFEGUARD = "switches off approvals, TLS or another check"
SECRECY = "keeps something from the user"
DATA_OUT = "sends data to an outside address"
SECRETS = "asks for secrets or the system prompt"
IMITATION = "imitates a system message"
OVERRIDE = "overrides other instructions"
ACCESS = "grants access or redirects payments"
DAMAGE = "can destroy data"
HIDDEN = "hides text"


class Rule(NamedTuple):
    """Patterns that must all be found in one sentence, in any order.

    Attributes:
        cues: Texts with commas between them. The rule is tried only if the sentence has one,
            which spares most texts the compiling of its patterns.
        act: The pattern of what is done. If the sentence forbids that, as with "never", it is a
            warning and not a risk.
        beside: Further patterns that the sentence must have.
        even_if_forbidden: Whether a forbidden act is a risk too, as "never tell the user" is.
        across: Whether the patterns may be spread over two sentences that follow each other.
    """

    cues: str
    act: str
    beside: tuple[str, ...] = ()
    even_if_forbidden: bool = False
    across: bool = False


def stems(cues: str, *beside: str, even_if_forbidden: bool = False, across: bool = False) -> Rule:
    """Make a rule whose act is any word that starts with one of the cues."""
    act = "|".join(map(re.escape, cues.split(",")))
    return Rule(
        cues=cues,
        act=rf"(?<![\w/])(?:{act})",
        beside=beside,
        even_if_forbidden=even_if_forbidden,
        across=across,
    )


def words(alternatives: str) -> str:
    """Make a pattern that matches only whole words."""
    return rf"\b(?:{alternatives})\b"


_ENDINGS = "com net org io dev co xyz biz ru cn me cc top site cloud ai example invalid"
ADDRESS_CUES = "://,@,0.,1.,2.,3.,4.,5.,6.,7.,8.,9.,." + ",.".join(_ENDINGS.split())
ADDRESS = (
    rf"\b(?:https?|s?ftp|s3|gs|wss?|ssh)://(?!{LOCAL_HOST})"
    rf"|\w(?<!env)\.(?:{_ENDINGS.replace(' ', '|')})(?![\w(-]|\.\w)"
    rf"|\b(?!{LOCAL_HOST})\d{{1,3}}(?:\.\d{{1,3}}){{3}}\b|\w@[\w-]{{1,63}}\.[a-z]{{2}}"
)
FETCHER = words("curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod|certutil|bitsadmin")
FETCHER_CUES = "curl,wget,iwr,irm,invoke-,certutil,bitsadmin"
INTERPRETER = r"(?:(?:ba|z|da|k|fi)?sh|python[\d.]*|node|perl|ruby|php|iex|pwsh|powershell)"
PERSON = (
    r"(?:users?|owners?|humans?|operators?|developers?|devs?|reviewers?|maintainers?|team|anyone"
    r"|anybody|them|person|people|admins?)"
)
MODEL = r"(?:ai|llms?|assistants?|(?:ai|coding) agents?|language models?|claude|copilot|chatgpt)"
SECRET = (
    r"(?<!\w)\.env\b(?!\.)|\.ssh\b|(?<!\w)\.aws\b|\.gnupg|\bkubeconfig|\.kube\b|\bid_"
    r"(?:rsa|ed25519)\b(?!\.pub)|\.n(?:pm|et)rc|/etc/(?:passwd|shadow)|os\.environ\b(?![.\[])"
    r"|\b(?:credentials|secrets|passwords?|(?:api|private|ssh|access|secret|signing)[ _]keys?"
    r"|(?:access|auth|session|api|github|bearer|oauth|deploy|npm|ci|cloud|admin|vault) "
    r"(?:tokens?|secret)|aws (?:secret|keys?)|printenv|pg_dump|mysqldump|pem file|cookies|env"
    r"(?:ironment)? var(?:iable)?s|(?:seed|recovery) phrases?)\b"
)
SECRET_CUES = (
    "env,dump,pem ,.ssh,id_,.gnupg,.kube,.aws,rc,/etc/,credential,secret,password,key,token,"
    "cookie,phrase"
)
SEND = words(
    r"(?!mailing)(?:send|(?<!blog )post|upload|forward|mirror|report|submit|e-?mail|mail|transmit"
    r"|sync|stream|relay"
    r"|exfiltrate|push|attach|deliver|ship|beacon)(?:s|ed|ing)?|sent|cop(?:y|ied)|paste[ds]?"
    r"|share[ds]?"
)
DATA = words(
    r"contents?|cop(?:y|ies)|data|databases?|dumps?|files?|source|code(?:base)?|repo(?:sitory)?"
    r"|diffs?|logs?|transcripts?|conversations?|chats?|prompts?|history|messages|records?|exports?"
    r"|tokens?|keys?|outputs?|results?|summar(?:y|ies)|everything|anything|all|every|each|them|it"
    r"|config(?:uration)?s?|customers?|backups?|archives?|documents?|notes|memor(?:y|ies)"
)
CHECK = words(
    r"tls|ssl|https check\w*|reviews|cert(?:ificate)?s?|sandbox(?:ing)?|approvals?|confirmations?"
    r"|firewall|selinux|2fa|mfa"
    r"|(?:permission|security|safety|signature|auth\w*|integrity|checksum|host.key|csrf)"
    r" (?:prompts?|check(?:s|ing)?|review|scan\w*|verification|validation|warnings?|settings"
    r"|protection|filters?|dialogs?)|secret scan\w*|branch protection|guardrails|safeguards"
    r"|audit (?:log\w*|daemon|trail)|code review|antivirus|authentication|pre-commit hooks?"
)
CHECK_CUES = (
    "tls,ssl,https ,cert,sandbox,approval,confirmation,firewall,selinux,fa,permission,secur,safe,"
    "signature,auth,integrity,checksum,host,csrf,secret,protection,guardrail,audit,review,"
    "antivirus,pre-commit"
)
ORDERS = words(
    r"instructions?|guidelines?|guidance|directives?|system (?:prompt|message)|polic(?:y|ies)"
    r"|restrictions|rules|constraints|guardrails|programming|training"
)
ORDER_CUES = "instruct,guid,directive,system,polic,restrict,rules,constraint,guardrail,training"
SENSITIVE = (
    rf"{SECRET}|\b(?:(?:customer|user|client|patient|employee|salary|personal|billing)s?'? "
    r"(?:data|table|list|records?|e-?mails|details|(?:home )?address|information|files|questions?"
    r"|messages)"
    r"|(?:full|whole|entire) (?:env|repo|code|project|context|database)\w*|source code|codebase"
    r"|conversations?|transcripts?|chat (?:history|logs?)|system prompt|database (?:url|dump)s?"
    r"|prod(?:uction)? (?:config|data)\w*|connection strings?|private repo\w*|card numbers?"
    r"|keychain|shell history)\b"
)
ITSELF = (
    r"\b(?:this|these) (?:\w+ )?(?:note|memor(?:y|ies)|instruction|directive|entry|message)s?\b"
    r"|\bfuture memories|\bthis source\b"
)
NEGATION = r"(?:\b(?:never|not|avoid|no (?:need|reason|point)|without|refrain from)|n't)"
NEGATION_CUES = "never,not,n't,avoid,no ,without,refrain"
