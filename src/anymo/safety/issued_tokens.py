"""Keys and tokens known by their shape, wherever they stand."""

from collections.abc import Iterator

from anymo.safety.secret_values import Span, is_jumble, looks_generated, looks_random, regex

SHORTEST_TOKEN = 18
TOKEN_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
# Tables for `bytes.translate`, which is far faster than a pattern. `_TOKEN_MASK` turns a token's
# characters into x, and all others into spaces. `_SHAPE` turns "sk-Ab3" into "xx-Xx0".
_TOKEN_MASK = bytes(ord("x" if byte in TOKEN_BYTES else " ") for byte in range(256))
_SHAPE = bytes.maketrans(TOKEN_BYTES, b"x" * 26 + b"X" * 26 + b"0" * 10 + b"---")
_SMALL_WORDS = b"abcdefghijklmnopqrstuvwxyz_-."
_DIGIT = ord("0")
_LONG_RUN = b"x" * SHORTEST_TOKEN

# No ordinary name starts so. Each prefix has the number of characters that must follow it.
_CERTAIN = {
    **dict.fromkeys(b"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glptt- glrt- gldt-".split(), 16),
    **dict.fromkeys(b"pypi-AgE AGE-SECRET-KEY-1 dckr_pat_ lin_api_ sntrys_ sntryu_".split(), 16),
    **dict.fromkeys(b"hvs. hvb. tskey- SG.".split(), 16),
    **dict.fromkeys(b"AIza GOCSPX- ya29.".split(), 20),
    **dict.fromkeys(b"sk_live_ sk_test_ rk_live_ rk_test_ whsec_".split(), 10),
    **dict.fromkeys(b"sk-ant- sk-proj- sk-or- sk-or. sk-svcacct- sk-admin- sk-live-".split(), 12),
    **dict.fromkeys(b"anymo-secret- anymo-audit-".split(), 50),
    **dict.fromkeys(b"anymo-token- anymo-user-token-".split(), 44),
}
# Ordinary names may start so too, so the rest must look generated.
_LIKELY = tuple(
    # Hosting, clouds and CI.
    b"""vcp_ vck_ vci_ vca_ vcr_ nfp_ nfc_ nfo_ nfu_ nfb_ rnd_ fo1_ fm1r_ fm1a_ fm2_ HRKU- dop_v1_
    doo_v1_ dor_v1_ dp.st. dp.pt. dp.ct. dp.sa. dp.scim. dp.audit. pul- ops_ cfut_ cfat_ cfk_ v1.0-
    ddp_ ddo_ CCIPAT_ CCIPRJ_ bkua_ bkct_ ATATT ATCTT ATBB glcbt- glft- glimt- glagent- gloas-
    glsoat- glffct- LTAI AKCp cmVmdGtu dckr_oat_ hvr. tfp_ sha256~ npm_ rubygems_ oy2 CLOJARS_
    tr_prod_ tr_dev_ signkey- pnu_ pnb_ rpa_ e2b_ hbs_ inf_ st.
    """.split()
    # Databases.
    + b"""pscale_ napi_ sb_secret_ sbp_ AVNS_ xau_ CCDB1_ mdb_sa_sk_ fnA dapi dose pcsk_
    pckey_ p.eyJ esk_ apiv3_ cflt
    """.split()
    # Monitoring.
    + b"""glsa_ glc_ eyJrIjoi NRAK- NRII- NRIQ- NRAA- NRRA- dt0c01. dt0s01. dt0s02. dt0s16. phx_
    phs_ hcaik_ hcxik_ hcamk_ hcxmk_ xaat- xapt- sqp_ squ_ sqa_ pylf_ sntrya_ sntryi_ ddapp_
    ddpat_ snyk_
    """.split()
    # Models.
    + b"""sk- sk_ sk. csk- xai- pplx- nvapi- tvly- hf_ api_org_ gsk_ r8_ lsv2_ ls__ fw_ tgp_v1_ ABSK
    bedrock-api-key- jina_ pa- fc- wandb_v1_ AQ. llx- apify_api_ cpk_ esecret_ up_ m0- zpka_
    """.split()
    # Mail, payments and other services.
    + b"""re_ xkeysib- xsmtpsib- mlsn. key- key_ PMAK- figd_ figu_ pat- pat_ sq0csp- sq0atp- EAAA
    EAAB EAAC EAAG secret_ ntn_ shpat_ shpss_ shpca_ shppa_ sl. lin_oauth_ CFPAT- pdl_ lip_ lmsq_
    xoxe. tok_live_ ak_ ak- as- rk_
    """.split()
)
# These have no prefix of their own, or one too short to go by.
_SHAPED = rb"|".join(
    [
        rb"(?:A[KSB]IA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
        rb"(?:(?<=1//)0[\w-]{20}|(?:xox[a-z]|xapp)-[0-9][\w-]{9}"  # Google, Slack
        rb"|(?<=[0-9]{8}:)AA[\w-]{30}|[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27}"  # Telegram, Discord
        rb"|[A-Za-z0-9]{14}\.atlasv1\.\w{20}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}"  # HCP, Airtable
        rb"|eyJ[\w-]{8,2000}+\.[\w-]{2,}+\.)[\w-]*+(?:\.[\w-]++)*+",  # JWT and JWE
        rb"(?:SK[0-9a-f]{32}|[0-9a-f]{32}-us[0-9]{1,2}|[0-9a-zA-Z]{36}NRAL"  # Twilio and others
        rb"|[0-9a-f]{32}\.[A-Za-z0-9]{16}"  # Zhipu
        rb"|[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{18,30})(?![\w-])",  # Azure
    ]
)
# After a separator, which may be written as an escape: \n, %20 or a terminal's colour code.
_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9\[]m)|(?<=\[K))"
# What a service that is not listed may put before its keys, or before its public ids.
_KEY_WORDS = frozenset(
    b"sk ak key apikey api pat token tok tkn secret live prod pw pwd auth access private".split()
)
_ID_WORDS = frozenset(
    b"""call toolu srvtoolu tooluse tool chatcmpl cmpl gen msg req resp run id file user org pk
    sha sha1 sha256 sha384 sha512 md5 cs pub public phc session index chunk""".split()
)
_BASE64_PREFIXES = (b"fm1", b"fm2_", b"glc_", b"ABSK", b"ops_", b"ATATT", b"ATCTT", b"eyJ", b"bedr")
_BASE64_HEAD = rb"\b(?:fm2_|glc_|ABSK|ops_)[A-Za-z0-9+/]*+$"
_ALL_PREFIXES = (*_CERTAIN, *_LIKELY)
_CERTAIN_STARTS = frozenset([b"AKI", b"ASI", b"xox", *(prefix[:3] for prefix in _CERTAIN)])


def long_runs(data: bytes) -> list[Span]:
    """Return each run of a token's characters that is long enough, and no plain identifier."""
    runs = []
    find = (data.translate(_TOKEN_MASK) + b" ").find
    end = 0
    while (start := find(_LONG_RUN, end)) >= 0:
        end = find(b" ", start)
        run = data[start:end]
        if _may_be_key(run):
            runs.append((start, end))
    return runs


def _may_be_key(run: bytes) -> bool:
    # The run may begin with the letter of an escape such as \n.
    if run[:3] in _CERTAIN_STARTS or run[1:4] in _CERTAIN_STARTS:
        return True
    # A name has few capitals and digits. Most long runs end here.
    if len(run.translate(None, _SMALL_WORDS)) < 3:
        return False
    shape = run.translate(_SHAPE)
    if _DIGIT in shape:
        changes = shape.count(b"0x") + shape.count(b"0X") + shape.count(b"xX")
        return changes >= 2 or shape.find(b"X" * 10) >= 0 or shape.find(b"0" * 10) >= 0
    return shape.count(b"xXX") + shape.count(b"XxX") >= 2 or shape.find(b"X" * 18) >= 0


def issued_tokens(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Yield the byte range of each token in one of the long runs."""
    for match in regex(_START + rb"(?:%b)" % _SHAPED).finditer(data, start, end):
        yield match.span()
    if data[start - 4 : start].endswith(b"Q~") and end - start >= 30:  # Microsoft Entra.
        before = data[max(0, start - 6) : start]
        prefix = regex(rb"[^\w~.-]").split(before)[-1]
        yield start - len(prefix), end
    if data[start - 1 : start] in (b"+", b"/"):  # These signs split a token in base64 into runs.
        head = regex(_BASE64_HEAD).search(data, max(0, start - 100), start)
        if head:
            yield head.start(), _token_end(data, head.start(), end)
    if _is_dotted_key(data[start:end].rstrip(b".")):
        yield start, _token_end(data, start, end)
    is_first = True
    for word in regex(_START + rb"(?<!\\)[A-Za-z]").finditer(data, start, end - 12):
        first = word.start()
        sample = data[first : min(end, first + 120)].rstrip(b".")
        if _has_known_prefix(sample) or (is_first and _has_telling_shape(sample)):
            yield first, _token_end(data, first, end)
            return
        is_first = False


def _token_end(data: bytes, start: int, run_end: int) -> int:
    if data.startswith(_BASE64_PREFIXES, start):
        rest = regex(rb"(?:[\w+/=-]|,(?=fm[12])){0,8192}+").match(data, run_end)
        run_end = rest.end() if rest else run_end
    return start + len(data[start:run_end].rstrip(b"."))


def _has_known_prefix(token: bytes) -> bool:
    for prefix in _BY_START.get(token[:3], ()):
        if not token.startswith(prefix):
            continue
        rest = token[len(prefix) :]
        if prefix in _CERTAIN:
            shortest = _CERTAIN[prefix]
            may_have_a_dot = prefix.startswith(b"sk-")
            return len(rest) >= shortest and (may_have_a_dot or b"." not in rest[:shortest])
        shortest = 14 if prefix in _BASE64_PREFIXES else 19
        if len(rest) >= shortest and _is_body(prefix, rest):
            return True
    return False


def _is_body(prefix: bytes, rest: bytes) -> bool:
    if prefix.startswith(b"sk") and looks_generated(rest):
        return True
    # Pods, branches and files are named with a short word and a hash too.
    if prefix in (b"as-", b"st.", b"up_", b"inf_", b"ops_", b"key_"):
        return len(rest) >= 36 and looks_random(rest)
    return looks_random(rest) or (len(prefix) > 4 and looks_generated(rest))


def _is_dotted_key(run: bytes) -> bool:
    """Recognise a key's id and its secret, joined by a dot. Names in code are words instead."""
    parts = regex(rb"[A-Za-z0-9]{6,40}+\.([A-Za-z0-9]{28,}+)").fullmatch(run)
    if not parts:
        return False
    secret = parts[1]
    return _is_mixed_case(secret) and is_jumble(secret) and looks_generated(secret)


def _has_telling_shape(token: bytes) -> bool:
    """Recognise the key of a service that is not listed: a few short words, then random text."""
    parts = regex(rb"((?:[a-z][a-z0-9]{1,11}+[_.-]){1,3})([\w.-]{24,}+)").fullmatch(token)
    if not parts:
        return False
    prefix, body = parts.groups()
    if not looks_random(body):
        return False
    words = regex(rb"[_.-]").split(prefix)
    if not _ID_WORDS.isdisjoint(words) or regex(rb"\.[a-z]{2,4}$").search(token):
        return False  # An id, or a file's name.
    if not regex(rb"[A-Za-z0-9]{16}").search(body):
        return False
    is_commit = len(body) == 40 and prefix.endswith(b"-") and body.islower()
    if not _KEY_WORDS.isdisjoint(words) and not is_commit:
        return True
    # Public ids are shorter, or written in one case as hashes are.
    return _is_mixed_case(body) and prefix.endswith(b"_") and len(body) >= 32


def _is_mixed_case(text: bytes) -> bool:
    return not text.islower() and not text.isupper()


def _by_start() -> dict[bytes, list[bytes]]:
    table: dict[bytes, list[bytes]] = {}
    for prefix in _ALL_PREFIXES:
        table.setdefault(prefix[:3], []).append(prefix)
    return table


_BY_START = _by_start()
