"""Secrets known by a fixed context: URLs, connection strings, headers, cookies and commands."""

from collections.abc import Callable, Iterator

from anymo.safety.secret_names import Name
from anymo.safety.secret_values import (
    Span,
    is_jumble,
    is_no_value,
    is_placeholder,
    is_variable,
    looks_generated,
    looks_like_password,
    looks_random,
    regex,
)


def _is_given(value: bytes) -> bool:
    return not is_placeholder(value)


def _is_literal(value: bytes) -> bool:
    return len(value) >= 6 and not is_no_value(value) and not is_variable(value)


def _is_wifi_key(value: bytes) -> bool:
    return len(value) >= 8 and _is_literal(value)


def _has_capitals(value: bytes) -> bool:
    return not value.islower() and not value.isupper()


def _is_key(value: bytes) -> bool:
    return len(value) >= 16 and (
        looks_random(value) or (looks_generated(value) and value.isalnum())
    )


def _is_mixed_key(value: bytes) -> bool:
    return _has_capitals(value) and is_jumble(value) and value.count(b"/") * 10 < len(value)


_WORD = rb"[\"']?([^\s\"']{1,256}+)"
_STRING = rb"[\"']([^\"'\n]{1,256}+)[\"']"
_PHRASE = rb"[\"']?((?<=[\"'])[^\"'\n]{1,256}+|[^\s\"']{1,256}+)"
_NETWORK = rb"(?:[\"'][^\"'\n]{1,32}+[\"']|\S{1,32}+)(?= [\"']| \S++(?:\r?\n|$| [|>]))"
_USER_AND_STRING = rb"[^\s,()]{1,80}+, ?" + _STRING + rb"[,)]"
_ENDS_ARGUMENT = rb"(?=[\"']?(?:\s?$|\n| -| \S{0,200}[./]))"
_PIPED_TO_LOGIN = rb"(?:chpasswd|[^\n|]{0,200}?(?:--password-stdin|--with-token)|passwd )"

# A rule is a literal that the text must hold, a pattern whose group is the value, and its judge.
# Both are in lower case. Each search of a whole text costs time, so most rules wait for a sign.
Rule = tuple[bytes, bytes, Callable[[bytes], bool]]

# Tried on all text.
_ANYWHERE: list[Rule] = [
    (
        b"bearer ",
        rb"bearer [ ]{0,8}+(?=[a-z_.~+/-]{0,64}+[0-9])([\w.~+/=|-]{16,}+)",
        _is_given,
    ),
    (
        b"identified ",
        rb"identified (?:with \w{1,40} )?by (?:[\"']|(?=\w{0,40}[0-9]))([^\s\"';]{1,256}+)",
        _is_literal,
    ),
    (b"&sig=", rb"&sig=([\w%+/=]{20,}+)", _is_given),
    (b"npg_", rb"(npg_[a-z0-9]{12})\b", _has_capitals),  # Too short for a long run.
    (b"rabbitmqctl ", rb"(?:add_user|change_password) \S{1,80}+ " + _WORD, _is_literal),
    (
        b"securestring",
        rb"securestring(?: (?:-string )?|\",\s{0,40}+\"value\": )" + _STRING,
        _is_literal,
    ),
    (
        b".vault.azure.net/secrets/",
        rb"(?s)\.vault\.azure\.net/secrets/.{0,600}?\"value\": \"([^\"\n]{1,4096}+)",
        _is_literal,
    ),
    (b"login(", rb"login\(" + _USER_AND_STRING, looks_like_password),
    (b"getconnection(", rb"getconnection\([^\s,]{1,200}+, ?" + _USER_AND_STRING, _is_literal),
]
# Tried on text that holds "auth" in one of these ways, and not only in words such as "author".
_AUTH_ALONE = rb"auth(?:orization|[ =(])"
_AFTER_AUTH: list[Rule] = [
    (
        b"authorization",
        rb"authorization[\"']?[ \t]{0,8}+[:=][ \t]{0,8}+[\"']?"
        rb"(?:basic|token|bearer) ([\w.~+/=-]{12,}+)",
        _is_given,
    ),
    (b" auth ", rb"(?:-cli[^\n]{0,80}?|>|cf) auth (?:[a-z]{1,20} )?" + _WORD, looks_like_password),
    (b"_auth=", rb"_auth=(?:\w{1,20}[/:])?([^\s\"',()]{8,256}+)", is_jumble),
    (b"auth=(", rb"auth=\(" + _USER_AND_STRING, looks_like_password),
    (b"auth(", rb"auth\(" + _USER_AND_STRING, looks_like_password),
]
# Tried around each `@` that follows a word.
_NEAR_AN_ADDRESS: list[Rule] = [
    (
        b"://",
        rb"://(?!user(?:name)?:pass(?:word)?@)"  # How manuals show a URL's form.
        rb"[^\s:/\"'<>]{0,128}+:(?![0-9]{1,5}[/?#,])([^\s\"'<>]{1,256})@(?!sha256:)",
        _is_given,
    ),
    (b"://", rb"://([\w-]{16,256}+):?@", _is_key),
    (b"(", rb":([^\s:\"']{1,128})@(?:tcp|unix)\(", _is_given),
    (b":", rb":([^\s:/\"'@]{6,128}+)@[\w.-]{1,128}+:[0-9]{2,5}\b", looks_like_password),
    (b":thin:", rb":thin:\w{1,60}+/([^\s@]{1,128}+)@", _is_given),
    (b"sqlplus ", rb"sqlplus (?:-\w{1,9} ){0,3}\w{1,60}+/([^\s@]{1,128}+)@", _is_given),
]
# Tried around each long run that may be a key.
_NEAR_A_KEY: list[Rule] = [
    (b"//hooks.", rb"//hooks\.(?:slack|zapier)\.com/[a-z]{1,12}/([\w/-]{20,}+)", _is_given),
    (b"/api/webhooks/", rb"/api/webhooks/[0-9]{10,24}/([\w-]{30,}+)", _is_given),
    (b".office.com/", rb"\.office\.com/webhook\w{0,2}/([\w/@-]{30,}+)", _is_given),
    (b"signature=", rb"signature=([\w%+/=~-]{20,}+)", _is_key),
    (b"key=", rb"[?&]key=([\w-]{20,}+)", _is_key),
    (
        b"key",
        rb"(?<![\w-])(?<!public )(?<!host )key[\"']?(?: is|:| ?=) ?[\"'`]?([\w+/=-]{28,}+)(?!\.\w)",
        _is_mixed_key,
    ),
    (b"ia", rb"a[ks]ia\w{16}[\s,:|\"']{1,8}+([a-z0-9+/]{40})(?!\w)", _has_capitals),  # AWS's pair.
    (b"-team:", rb"x-honeycomb-team: ?(\w{20,}+)", _is_key),
    (b"code=", rb"[?&]code=([\w%=-]{20,}+)", _is_key),
    (
        b"auth",
        rb"auth(?:orization)?[\"']? ?[:=] ?[\"']?(?:[a-z-]{2,20} )?([\w.~+/=:-]{16,}+)",
        _is_key,
    ),
    (b"astracs:", rb"(astracs:\w{8,64}+:\w{20,}+)", _is_given),
    (b"vault login ", rb"vault login " + _WORD, _is_key),
    (b"sess", rb"sess(?:id|ionid|ion)=([\w%.+/=:-]{16,}+)", _is_key),
    (b"sess", rb"sess[\w.-]{0,20}+\",\s{0,40}+\"value\": ?\"([^\s\"]{16,}+)", _is_key),
    (b"e\t", rb"e\t[0-9]{1,12}+\t\S{1,99}+\t(\S{12,}+)", _is_key),  # A file of cookies.
]
# Tried around each telling name.
_NEAR_A_NAME: list[Rule] = [
    (
        b"machine ",
        rb"login \S{1,80}+\s[^\n]{0,40}?password[ \t]([^\s\"']{1,256}+)(?![ ][a-ln-z])",
        _is_literal,
    ),
    (b" pass:", rb" -pass(?:in|out|word)? pass:" + _WORD, _is_given),
    (b"htpasswd -", rb"htpasswd -[a-z]{0,5}b[^\n|>]{1,200} ([^\s\"'|>]{6,256}+)", _is_literal),
    (b"epass ", rb"(?:store|require)pass (?!-)" + _WORD, _is_literal),
    (b".psk ", rb"(?:wifi-sec|security)\.psk " + _PHRASE, _is_literal),
    (b"wpa-psk ", rb"(?<!mgmt )wpa-psk (?=[\"']|\S++\r?(?:\n|$))" + _PHRASE, _is_wifi_key),
    (b"wpa_passphrase ", rb"wpa_passphrase %b %b" % (_NETWORK, _PHRASE), _is_wifi_key),
    (b"-keypass ", rb"-keypass " + _WORD, _is_literal),
    (b"-password ", rb"-password (?!-)" + _WORD + _ENDS_ARGUMENT, _is_literal),
    (b"password '", rb"(?:with|login|encrypted) password '([^'\n]{1,256}+)'", _is_literal),
    (b"#define ", rb"#define \w{0,40}pass(?:word|wd)?[ \t]{1,40}+" + _STRING, _is_literal),
    (b"secret set ", rb"secret set \w{1,80}+ (?:--body|-b)[ =]" + _WORD, _is_literal),
    (b"secrets set ", rb"secrets set \w{1,80}+=" + _WORD, looks_like_password),
    (b"--from-literal", rb"--from-literal[ =][\w.-]{1,80}+=" + _WORD, looks_like_password),
    (
        b"echo ",
        rb"echo (?:-n )?[\"']?(?:\w{1,32}:)?([^\s\"']{1,256}+)[\"']? ?\| ?(?:sudo (?!-))?"
        + _PIPED_TO_LOGIN,
        _is_literal,
    ),
]
SIGNS = (*(literal for literal, _, _ in _ANYWHERE), b"auth", b"@", b"cookie")
_REACH = 300
_SHORT = 2000
_AT = ord("@")

_COOKIES = rb"cookies?[\"']?\]?(?: ?[:=(,]| [\"']| (?=\w{1,40}+=))[^\n]{16,8192}+"
_ONE_COOKIE = rb"([\w.-]{1,80}+)(?:=|[\"'](?:: ?|, )[\"'])\"?([\w%.+/=:|~-]{12,}+)"
_PGPASS = (
    rb"(?m):(?:\*|[0-9]{1,2}43[0-9]|6543):(?![0-9a-f]{1,4}:[0-9a-f]{1,4}:)"
    rb"[\w*-]{1,63}+:[\w*.@-]{1,99}+:((?:\\:|[^\s:\"'`]){1,256}+)(?=\r?$|[\"'`])"
)
_INSERT = rb"insert into \S{1,80}+ ?\(([^()]{1,400}+)\)\s{0,40}+values"
_SQL_VALUE = rb"\s{0,40}+(?:,\s{0,40}+(?=\())?\(?(?:'([^'\n]{0,512}+)'|\w{1,40}+(?:\(\))?)[,)]"


def secrets_in_context(
    data: bytes, lowered: bytes, *, runs: list[Span], names: list[Name]
) -> list[Span]:
    """Return the secrets that their surroundings give away.

    `runs` are the long runs that may be keys, and `names` the telling names, each in order.
    """
    spans = _matches(_ANYWHERE, data, lowered, 0)
    first_auth = lowered.find(b"auth")
    if first_auth >= 0 and regex(_AUTH_ALONE).search(lowered, first_auth):
        spans += _matches(_AFTER_AUTH, data, lowered, 0)
    if _AT in data:
        signs = [sign.span() for sign in regex(rb"@(?<=[^\s\"']@)").finditer(data)]
        spans += _matches_near(signs, _NEAR_AN_ADDRESS, data, lowered)
    if runs:
        spans += _matches_near(runs, _NEAR_A_KEY, data, lowered)
    if names:
        places = [(name.start, name.end) for name in names]
        spans += _matches_near(places, _NEAR_A_NAME, data, lowered)
        spans += _inserted_passwords(data, lowered)
    if lowered.find(b"cookie") >= 0:
        spans += _cookies(data, lowered)
    if _may_hold_a_pgpass_line(data):
        spans += [line.span(1) for line in regex(_PGPASS).finditer(data) if _is_literal(line[1])]
    return spans


def _may_hold_a_pgpass_line(data: bytes) -> bool:
    """PostgreSQL's usual ports all hold 43, and a star stands for any port."""
    if len(data) < _SHORT and data.count(b":") < 4:
        return False  # This spares most hooks the patterns.
    return bool(regex(rb"43[0-9]?:").search(data) or regex(rb"\*:(?<=:\*:)").search(data))


def _matches_near(places: list[Span], rules: list[Rule], data: bytes, lowered: bytes) -> list[Span]:
    windows = list(_surroundings(places, data))
    nearby = b"\n".join([lowered[start:end] for start, end in windows])
    possible = _possible(rules, nearby)
    if not possible:
        return []
    spans = []
    for start, end in windows:
        spans += _matches(possible, data[start:end], lowered[start:end], start)
    return spans


def _possible(rules: list[Rule], lowered: bytes) -> list[Rule]:
    return [rule for rule in rules if lowered.find(rule[0]) >= 0]


def _surroundings(places: list[Span], data: bytes) -> Iterator[Span]:
    """Yield the text around the places, joined where it overlaps. It ends with a line."""
    start = end = 0
    for place_start, place_end in places:
        if place_start - _REACH > end:
            yield start, end
            start = place_start - _REACH
        if place_end >= end:
            line_end = data.find(b"\n", place_end)
            end = line_end + 1 if line_end >= 0 else len(data)
    yield start, end


def _matches(rules: list[Rule], data: bytes, lowered: bytes, offset: int) -> list[Span]:
    spans = []
    for _, pattern, is_secret in _possible(rules, lowered):
        for match in regex(pattern).finditer(lowered):
            start, end = match.span(1)
            if is_secret(data[start:end]):
                spans.append((offset + start, offset + end))
    return spans


def _cookies(data: bytes, lowered: bytes) -> Iterator[Span]:
    for line in regex(_COOKIES).finditer(lowered):
        for cookie in regex(_ONE_COOKIE).finditer(data, line.start(), line.end()):
            is_attribute = cookie[1].lower() in (b"domain", b"path", b"expires", b"cookie")
            if not is_attribute and (looks_generated(cookie[2]) or looks_random(cookie[2])):
                yield cookie.span(2)


def _inserted_passwords(data: bytes, lowered: bytes) -> Iterator[Span]:
    if lowered.find(b"insert into") < 0:
        return
    for statement in regex(_INSERT).finditer(lowered):
        columns = statement[1].split(b",")
        position = statement.end()
        count = 0
        while value := regex(_SQL_VALUE).match(data, position):
            column = columns[count % len(columns)].strip(b' `"\n')
            is_telling = column.endswith((b"password", b"passwd", b"secret", b"token", b"api_key"))
            is_hash = value[0].count(b"$") >= 2
            if is_telling and value[1] and _is_literal(value[1]) and not is_hash:
                yield value.span(1)
            position = value.end()
            count += 1
