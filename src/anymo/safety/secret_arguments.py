"""Secrets that a command takes after a flag whose name does not give them away."""

from collections.abc import Iterator

from anymo.safety.secret_values import (
    Span,
    Sureness,
    is_jumble,
    is_no_value,
    looks_like_password,
    looks_random,
    regex,
    sureness_of,
)

_FLAG = rb"-(?<=[ \t\"']-)(?:[pPawUubkN]|-user\b)"
_ARGUMENT = (
    rb"(?P<gap>[\"'], ?| {1,4}+|=|)"
    rb"(?:\\?\"([^\"\n]{1,512}?)\\?\"|'([^'\n]{1,512}+)'|([^\s\"'`]{1,512}+))"
)
# The programs for which each flag gives a password. Elsewhere it gives a port, a path or a mode.
_PROGRAMS = {
    b"-p": rb"(?<!grep )login|sshpass|mongo\w*|influx|cqlsh|cypher-shell|rabbitmqadmin",
    b"-P": rb"sqlcmd|bcp|[io]sql|tsql|mosquitto_\w+|zip|unzip|ipmitool|isql-fb",
    b"-a": rb"(?:redis|valkey|keydb)-cli",
    b"-w": rb"ldap[a-z]+",
    b"-N": rb"ssh-keygen",
    b"-k": rb"openssl enc|openssl aes",
}
# These flags are common, and their programs few: a literal spares the patterns.
_HINTS = {b"-N": b"ssh-keygen", b"-a": b"-cli", b"-w": b"ldap", b"-k": b"openssl", b"-b": b"curl"}
_REACH = 300
_STORING = rb"(?:put-parameter|secret set|variable create|kv set) (?:[^\n]|(?<=\\)\n){0,1000}+"
_STORED_NAME = rb" (?:--name|--key|-n)[ =][\"']?([\w./:-]{1,200}+)"
_JOINED_PROGRAMS = rb"mysql\w*|mariadb[\w-]*|7z[az]?|u?n?rar|sshpass"


def argument_secrets(data: bytes) -> Iterator[Span]:
    """Yield the byte range of each password that follows a flag."""
    for flag in regex(_FLAG).finditer(data):
        hint = _HINTS.get(flag[0])
        if hint and data.rfind(hint, max(0, flag.start() - _REACH), flag.start()) < 0:
            continue
        argument = regex(_ARGUMENT).match(data, flag.end())
        if not argument:
            continue
        start, end = argument.span(argument.lastindex or 0)
        value = data[start:end].partition(b"\\n")[0]
        if len(value) < 4 or (value.startswith((b"-", b"$")) and not looks_random(value)):
            continue
        if not argument["gap"] and flag[0] not in (b"-p", b"-P", b"-u"):
            continue
        command = _command_before(data, flag.start())
        span = _secret_part(command, flag[0], value, is_joined=not argument["gap"])
        if span and not is_no_value(value[span[0] : span[1]]):
            yield start + span[0], start + span[1]


def stored_values(data: bytes) -> Iterator[Span]:
    """Yield the `--value` of each command that puts a secret in a cloud's store of settings."""
    for command in regex(_STORING).finditer(data):
        for flag in regex(rb"\s--value(?=[ =])").finditer(data, *command.span()):
            argument = regex(_ARGUMENT).match(data, flag.end())
            if argument and _is_stored_secret(command[0], argument[argument.lastindex or 0]):
                yield argument.span(argument.lastindex or 0)


def _is_stored_secret(command: bytes, value: bytes) -> bool:
    if is_no_value(value) or regex(rb"\$[a-z_]++$|file://").match(value):
        return False
    if command.startswith(b"secret set") or b"SecureString" in command:
        return True
    name = regex(_STORED_NAME).search(command)
    is_telling = name is not None and sureness_of(name[1].replace(b"/", b"_")) >= Sureness.LIKELY
    return is_telling or (is_jumble(value) and not value.islower())


def _command_before(data: bytes, position: int) -> bytes:
    before = data[max(0, position - _REACH) : position].replace(b"\\\n", b" ")
    for separator in (b"\n", b"&&", b" | ", b"; "):
        before = before.rpartition(separator)[2]
    return before


def _secret_part(command: bytes, flag: bytes, value: bytes, *, is_joined: bool) -> Span | None:
    """Return the range in `value` that is a secret, if any."""
    if flag == b"-b":
        name, sign, cookie = value.partition(b"=")
        is_cookie = b"curl" in command and sign and len(cookie) >= 12
        return (len(name) + 1, len(value)) if is_cookie else None
    if flag in (b"-u", b"-U", b"--user"):
        return _password_after_user(command, value)
    is_port_or_path = regex(rb"[0-9.:]++(?:/\w++)?|[./~].*").fullmatch(value)
    if is_port_or_path and not (value.isdigit() and len(value) > 5):
        return None
    programs = _JOINED_PROGRAMS if is_joined and flag == b"-p" else _PROGRAMS[flag]
    is_known = regex(rb"\b(?:%b)(?:\.exe)?[ \"']" % programs).search(command)
    if is_known and (is_joined or b" run " not in command):
        return 0, len(value)
    if flag.lower() != b"-p" or regex(rb"[/_.:]").search(value):
        return None
    has_user = regex(rb"[ \"'](?:-[uU]|--user(?:name)?)[ =\"']").search(command)
    return (0, len(value)) if has_user and looks_like_password(value) else None


def _password_after_user(command: bytes, value: bytes) -> Span | None:
    """Split `user:password` and its like. An API key may stand in the user's place."""
    if not regex(rb"\b(?:curl|smb\w+|rpcclient|lftp|net)\b").search(command):
        return None
    parts = regex(rb"([^:%,]*+)[:%,](.*)").fullmatch(value)
    if not parts:
        return None
    is_key = len(parts[1]) >= 20 and looks_random(parts[1])
    return (0, len(value)) if is_key else parts.span(2)
