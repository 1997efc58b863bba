"""Secrets that are assigned to a telling name, in code, settings and commands."""

import re

from anymo.safety.secret_names import Name
from anymo.safety.secret_values import (
    Span,
    Sureness,
    is_jumble,
    is_no_value,
    is_variable,
    looks_generated,
    looks_like_password,
    looks_random,
    looks_secret,
    regex,
)

_SAMPLE = 200  # A value without quotes is judged by its start, which bounds the work for a name.
_QUOTED = rb"(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+"
# What follows a name, in lower-cased bytes. `sign` is the operator, and `loose` is what may stand
# for one. The value is `quoted` or `bare`.
_ASSIGNED = (
    rb"(?:\\?[\"'`]\]?|\*\*)?(?:"  # The name's closing quote, bracket or bold.
    # Any type, and then =, :=, => or ?=.
    rb"(?P<sign>(?:[ \t]{0,8}+:[ \t]{0,8}+[\w&\[\]|. ]{1,30}?(?= =|=[\"'])| string|\[[0-9]{0,4}\])?"
    rb"[ \t]{0,60}+(?::=|=>|\?=|=(?![=~]))"
    # A colon, which may open a YAML block.
    rb"|[ \t]{0,8}+:(?!:)(?:\*\*(?= )| [>|]-?\r?\n(?![ ]{0,8}+[0-9]{1,7}+[\t\xe2]))?"
    rb"|>(?=[^\s<]{1,200}+</))"  # The end of an XML tag.
    # A comma, "is", a call's bracket, a table's bar, or only spaces.
    rb"|(?P<loose>(?<=[\"']),|,(?! )| is:? |\((?=[\"'])|[ \t]{1,60}+(?:\||\xe2\x94\x82)"
    rb"|[ \t]{1,60}+(?=[\"']|[^\s=]{0,30}?[0-9])))(?P<space>[ \t]{0,60}+)"
    # A string, which may go on over several lines, or else a word.
    rb"(?:(?:\(\s{0,80}+)?(?:[bru@n]|secretstr\()?(?P<quote>\"\"\"|'''|\\\"|[\"'`])"
    rb"(?P<quoted>%b(?:(?P=quote)[ ]?\+?\r?\n[ \t]{1,80}+(?P=quote)%b(?=(?P=quote)(?!:))){0,20}+)"
    rb"(?P=quote)|(?P<bare>[^\s\"'`]{1,%d}+))" % (_QUOTED, _QUOTED, _SAMPLE)
)
# A call, a subscript, an attribute, a variable with at most a short number, or a type.
_CODE = (
    rb"![01],|[\w.$:>-]*[(\[{]|[-+*&!$@]|[A-Za-z_$]\w*(?:(?:\.|->|::)[A-Za-z_$]\w*)+[,;:)}\]]*$"
    rb"|[A-Za-z_]+[0-9]{0,2}[,;:)}\]]+$|\w+<(?!/)|\w*(?:Key|Secret|Password|Token|Str|String)[,;:)]*$"
)
_CALL_OR_NAME = rb"[\w.]++\([\w, ]*+\)|[a-z]++(?:_[a-z]++)++"
# What stands before a name that a shell, Docker or a file of settings would set.
_SETTING_LEAD = rb"[ \t]*+(?:- )?[\w.]*|.*(?:export|-e|--env|ENV|\bset|\benv) "
# What stands before a name in a connection string or a query string.
_PARAMETER_LEAD = rb"(?:\w=[^\s,()]++[ ]|\w=[^\s,()]{1,99},|\S{2}[;?&]|(?:^| )-[\w-]++[ =]?[\w.]*)$"
_MORE_WORDS = rb"((?: [^\s\"'`=|<>(){}\[\];,:/\\#-][^\s\"`=|<>(){}\[\];,:/\\]{0,40}+){1,23}+)"
_END_OF_SETTING = rb"(?=[ ]{0,8}+(?:\r?\n|\Z|\\n| #))"
_COMMANDS = frozenset(
    b"""psql pg_dump pg_restore mysql npm npx pnpm yarn node bun python python3 pytest uv make go
    cargo docker bash sh rails bundle rake java mvn gradle terraform gh git anymo sudo""".split()
)
_PROSE_AND_CODE = frozenset(
    b"""the a an is are was be of to for in on at by as if or and not no must should will can that
    this with from when your used see use only new await typeof string str required optional
    password secret key token + * % ? && !""".split()
)


def assigned_secret(data: bytes, lowered: bytes, name: Name) -> Span | None:
    """Return the byte range of the name's value, if that is a secret."""
    if data.endswith(b"${", 0, name.start) and data.startswith(b":", name.end):
        return None  # What follows is a default, which ends at the brace.
    match = regex(_ASSIGNED).match(lowered, name.end)
    if not match:
        return None
    if match["quote"]:
        span = match.span("quoted")
        return span if _is_secret_string(data, name, match) else None
    return _secret_phrase(data, name, match) or _secret_word(data, name, match)


def _sureness_here(data: bytes, name: Name, match: re.Match[bytes]) -> Sureness:
    """Weigh the name by the syntax around it."""
    if name.text.endswith(b"TOKEN") and _is_env(name, match):
        return Sureness.SURE
    if name.text in (b"pass", b"Pass", b"PASS") and b":" in (match["sign"] or b""):
        follows_a_word = regex(rb"\w $").search(name.lead(data))  # As in "Final pass: ...".
        if follows_a_word or name.text == b"Pass":
            return Sureness.LIKELY
    if match["loose"] == b"(":
        is_setter = regex(rb"(?:set|with|With|Set)[A-Z]").match(name.text)
        return name.sureness if is_setter else Sureness.ORDINARY
    return min(name.sureness, Sureness.LIKELY) if match["loose"] else name.sureness


def _is_env(name: Name, match: re.Match[bytes]) -> bool:
    """Recognise the form of an environment variable: NAME=value, with no space."""
    return name.text.isupper() and match["sign"] == b"=" and not match["space"]


def _is_secret_string(data: bytes, name: Name, match: re.Match[bytes]) -> bool:
    value = data[match.start("quoted") : match.end("quoted")]
    if is_no_value(value):
        return False
    if match["quote"] == b"`" and regex(_CALL_OR_NAME).fullmatch(value):
        return False  # Code that prose quotes.
    sureness = _sureness_here(data, name, match)
    if sureness < Sureness.SURE:
        return sureness > Sureness.ORDINARY and looks_secret(name.text, value, sureness)
    return not _is_harmless(name.text.lower(), value)


def _secret_phrase(data: bytes, name: Name, match: re.Match[bytes]) -> Span | None:
    """Find a value of several words without quotes, which fills the rest of a setting's line."""
    start, first_end = match.span("bare")
    if name.sureness < Sureness.LIKELY or match["loose"] or data[first_end : first_end + 1] != b" ":
        return None
    more = regex(_MORE_WORDS + _END_OF_SETTING).match(data, first_end)
    if not more or not regex(rb"[\w!@#%^+-][\w!@#$%^&*+?-]*+").fullmatch(match["bare"]):
        return None
    if not _is_setting(data, name):
        return None
    words = data[start : more.end()].lower().split()
    if _is_env(name, match):
        is_phrase = words[1] not in _COMMANDS and not words[1].startswith((b"&", b"$", b"."))
    else:
        is_sentence = words[-1].endswith(b".") or words[0].startswith(b"!")
        is_phrase = not is_sentence and _PROSE_AND_CODE.isdisjoint(words)
        is_phrase = is_phrase and (len(words) > 2 or looks_like_password(b"".join(words)))
    is_sure = _sureness_here(data, name, match) == Sureness.SURE and name.text.lower() != b"pass"
    return (start, more.end()) if is_phrase and is_sure else None


def _secret_word(data: bytes, name: Name, match: re.Match[bytes]) -> Span | None:
    """Find a value without quotes. In code, that is usually an expression."""
    start, end = match.span("bare")
    written = data[start:end]
    if name.sureness == Sureness.POSSIBLE and len(written) < 12 and not name.text.isupper():
        return None
    is_env_line = _is_env(name, match) and _is_setting(data, name) and not written.endswith(b",")
    value = written.partition(b"\\n")[0] if is_env_line else _without_what_follows(written)
    if match["loose"] == b",":
        value = value.partition(b",")[0]
    if is_no_value(value) or value.startswith((b"[REDACTED]", b"${")):
        return None
    sureness = _sureness_here(data, name, match)
    if not is_env_line and regex(_CODE).match(written):
        is_sure = sureness == Sureness.SURE or looks_secret(name.text, value, sureness)
        is_secret = is_sure and _only_resembles_code(value)
    elif sureness < Sureness.SURE:
        is_secret = looks_secret(name.text, value, sureness)
    elif _is_env(name, match) or match["sign"] == b">" or not _is_a_word(value):
        is_secret = _is_long_literal(name, match, value) or looks_random(value)
    else:
        is_secret = looks_generated(value) or _is_plain_password(data, name, match, value)
    if not is_secret:
        return None
    rest = None  # The value may go on past what was matched.
    if len(value) == _SAMPLE:
        rest = regex(rb"[^\s\"'`&;]*+").match(data, end)
    elif is_env_line and value == written:
        rest = regex(rb"(?:[\"'`][^\s\"'`,;)\]}]{2,}+)*+").match(data, end)  # A quote inside it.
    return start, rest.end() if rest else start + len(value)


def _is_a_word(value: bytes) -> bool:
    return bool(regex(rb"[A-Za-z_]+").fullmatch(value))


def _is_long_literal(name: Name, match: re.Match[bytes], value: bytes) -> bool:
    is_test_result = not _is_env(name, match) and name.text.lower() == b"pass"  # "PASS: case1"
    return len(value) >= 4 and not is_test_result and not is_variable(value)


def _is_setting(data: bytes, name: Name) -> bool:
    return bool(regex(_SETTING_LEAD).fullmatch(name.lead(data)))


def _only_resembles_code(value: bytes) -> bool:
    """Recognise a password that begins with a symbol, or that holds a bracket or a dot."""
    if regex(rb"\*\*[A-Za-z][a-z]++\*\*").fullmatch(value):
        return False  # A word in bold.
    if regex(rb"[-+*&!$@]{1,3}[\w!@#$%^&*+=?-]{7,}+").fullmatch(value):
        is_name = regex(rb"[$*&!@]+(?:[a-z_]+(?:[A-Z][a-z]{2,}+)*+[0-9]?|[A-Z_]+)").fullmatch(value)
        return not is_name and (b"_" not in value or looks_random(value))
    if regex(rb"[\w-]++(?:\.[\w-]++)++").fullmatch(value):
        return any(len(part) >= 12 and is_jumble(part) for part in value.split(b"."))
    if regex(rb"[.,_$\"]|^[a-z]{3,}+[0-9]{0,3}+[(\[]").search(value) or value.endswith(b"("):
        return False
    return is_jumble(value)


def _is_plain_password(data: bytes, name: Name, match: re.Match[bytes], value: bytes) -> bool:
    """A plain word is a value in settings, and a variable or a type in code."""
    if not value.isalpha() or name.text.lower() in (b"pass", value):
        return False
    end = match.end("bare")
    ends_line = data[end : end + 1] in b"\r\n"
    if b":" in match["sign"]:
        return ends_line
    if len(value) < 5 or is_variable(value):
        return False
    lead = name.lead(data)
    if match["space"]:
        return ends_line and not lead  # Code is usually indented.
    if name.text.startswith(b"-") or regex(_PARAMETER_LEAD).search(lead):
        return True
    return ends_line and bool(regex(rb"[\w.]*").fullmatch(lead))


def _without_what_follows(bare: bytes) -> bytes:
    """Cut a value at the next parameter of a URL or connection string, or at a closing mark."""
    rest = regex(rb"[&;][A-Za-z_ ]{1,30}=|,[a-zA-Z]{3,20}=|</|\\n|[,;)}\]]{1,8}$|\.$").search(bare)
    return bare[: rest.start()] if rest else bare


def _is_harmless(name: bytes, value: bytes) -> bool:
    """Recognise a label, HTML's accesskey, or the code after a prompt such as "Password: "."""
    return (
        value.lower().replace(b" ", b"_").rstrip(b":") == name
        or value.startswith((b")", b", ", b" + ", b" % "))
        or bool(regex(rb"\+[\w.]+\+").fullmatch(value))
        or (name == b"accesskey" and len(value) == 1)
    )
