"""Types for options and arguments, which turn a malformed value into a usage error (exit 2).

Click applies them before a command starts, so nothing has been created when one fails. They judge
only a value's form. One that is well formed but names nothing, such as an unknown run, is left to
the command, which exits 1.

The library checks the same values again, for callers in Python. Where its check cannot be called
without opening something, the rule is repeated here, and a test holds the two to the same answers.
"""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from anymo.cli.output import error_line
from anymo.errors import InputError
from anymo.log.times import parse_time

# The parsers of skills, keys and addresses are slow to import, so each is imported where it is
# used. Every command loads this module.
if TYPE_CHECKING:
    from anymo.sync.format.keys import AuditKey, PublicKey

_KINDS_OF_STORE = "A store is a folder, s3://BUCKET/PREFIX or 0g+https://INDEXER."
_S3_OPTION_PATTERNS = {
    "endpoint": r"https?://([a-zA-Z0-9][\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?",
    "region": r"[\w-]+",
}


class ValueType(click.ParamType):  # type: ignore[type-arg]  # It is not generic in click 8.2.
    """A click type made from a function that returns the value or raises InputError.

    With `may_be_empty`, an empty text is passed on unchecked. The library takes it as "not
    given", which lets a script write `--since "$LAST"` whether or not the variable is set.
    """

    def __init__(
        self, name: str, parse: Callable[[str], object], *, may_be_empty: bool = False
    ) -> None:
        self.name = name
        self._parse = parse
        self._may_be_empty = may_be_empty

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Return what the command receives, or fail with the function's own message."""
        if self._may_be_empty and not value:
            return value
        try:
            return self._parse(value)
        except InputError as error:
            self.fail(error_line(error), param, ctx)


class Seconds(click.FloatRange):
    """A range of seconds that also refuses "nan", which no comparison with a bound catches."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Return the seconds as a float, or fail if they are not a number within the range."""
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):
            self.fail("It takes a number of seconds.", param, ctx)
        return seconds


def _time(text: str) -> str:
    parse_time(text)
    return text


def _start_time(text: str) -> str:
    parse_time(text, start_of_day=True)
    return text


def _age(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,5}) ?(h|d|w|hours?|days?|weeks?)", text.strip().lower())
    if not match:
        raise InputError("An age is a number of hours, days or weeks, such as 36h, 90d or 12w.")
    return timedelta(hours=int(match[1]) * {"h": 1, "d": 24, "w": 168}[match[2][0]])


def _checkpoint(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,17}:[0-9a-fA-F]{64}|0:0{64}", text.strip()):
        raise InputError(
            "That is not a checkpoint. One is COUNT:HASH, as `anymo verify` prints it."
        )
    return text


def _agent_id(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", text):
        raise InputError(
            f"{text!r} is not an agent id. Use up to 64 letters, digits, '.', '_' and '-'."
        )
    return text


def _task(text: str) -> str:
    if not text.strip():
        raise InputError("The task is empty.")
    return text


def _skill_name(text: str) -> str:
    from anymo.skills.skill import checked_name

    return checked_name(text)


def _skill_input(text: str) -> tuple[str, str]:
    from anymo.skills.templates import INPUT_NAME

    if "=" not in text:
        raise InputError("write it as NAME=VALUE.")
    name, value = text.split("=", 1)
    if not re.fullmatch(INPUT_NAME, name):
        raise InputError(f"{name[:80]!r} is not an input's name. Use letters, digits and '_'.")
    return name, value


def _provider_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", text):
        raise InputError("A provider's name has up to 64 letters, digits, '_' and '-'.")
    return text


def _key_variable(text: str) -> str:
    from anymo.safety.redact import mask_secrets

    looks_like_a_key = mask_secrets(text) != text
    if looks_like_a_key or not re.fullmatch(r"[A-Za-z_]\w{0,99}", text, re.ASCII):
        raise InputError("--key-env takes the name of a variable, such as MY_KEY, not the key.")
    return text


def _model_name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise InputError("A model's name and a base URL are one line of text each.")
    return text


def _base_url(text: str) -> str:
    from urllib.parse import urlsplit

    if not text.isprintable():
        raise InputError("A model's name and a base URL are one line of text each.")
    if not _is_http_url(text):
        raise InputError("A base URL looks like http://localhost:11434/v1.")
    url = urlsplit(text)
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError("A base URL holds no password or query. Use --key-env or --key-stdin.")
    return text


def _is_http_url(text: str) -> bool:
    from urllib.parse import urlsplit

    if " " in text:
        return False
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _store(text: str) -> str:
    # A scheme has two characters or more, so that C:\backup is a folder.
    match = re.match(r"[\w+]{2,}:(//)?", text)
    scheme = match[0].lower() if match else None
    if scheme == "s3://":
        _check_s3_store(text)
    elif scheme in ("0g+http://", "0g+https://"):
        _check_zero_g_store(text)
    elif scheme or not text.strip():
        raise InputError(_KINDS_OF_STORE)
    return text


def _check_s3_store(text: str) -> None:
    from urllib.parse import parse_qsl

    location, _, query = text.partition("?")
    options = dict(parse_qsl(query))
    has_bucket = re.fullmatch(r"(?i)s3://[\w.-]+(/[^?]*)?", location, re.ASCII)
    if not has_bucket or not all(_is_s3_option(name, value) for name, value in options.items()):
        raise InputError(
            "An S3 store is s3://BUCKET/PREFIX, with ?endpoint=https://HOST and &region=NAME "
            "if needed. Credentials go in the environment."
        )


def _is_s3_option(name: str, value: str) -> bool:
    pattern = _S3_OPTION_PATTERNS.get(name)
    return pattern is not None and re.fullmatch(pattern, value, re.ASCII) is not None


def _check_zero_g_store(text: str) -> None:
    from urllib.parse import parse_qsl

    indexer, _, query = text[len("0g+") :].partition("?")
    if not _is_http_url(indexer):
        raise InputError(_KINDS_OF_STORE)
    options = dict(parse_qsl(query))
    if not options:
        return  # The workspace's own token is meant.
    has_both_names = options.keys() - {"rpc"} == {"contract", "token"}
    if not has_both_names or not re.fullmatch(r"[0-9]{1,18}", options["token"]):
        raise InputError(
            "0G Storage keeps its head in the anchor. Give the whole address that `sync` printed, "
            "in quotes: '0g+https://INDEXER?rpc=URL&contract=0x...&token=N'. Before a first sync, "
            "run `anymo anchor mint`."
        )
    _address(options["contract"])
    if "rpc" in options:
        _chain_endpoint(options["rpc"])


def _chain_endpoint(text: str) -> str:
    if not re.fullmatch(r"https?://([^/?]*@)?[\w.-]+(:\d+)?([/?].*)?", text.strip()):
        raise InputError("A chain's endpoint looks like https://evmrpc-testnet.0g.ai.")
    return text.strip()


def _address(text: str) -> str:
    from anymo.sync.chain.account import checked_address

    return checked_address(text)


def _address_or_none(text: str) -> str | None:
    return None if text.lower() == "none" else _address(text)


def _public_key(text: str) -> "PublicKey":
    from anymo.sync.format.keys import PublicKey

    return PublicKey.parse(text)


def _audit_key(text: str) -> "AuditKey":
    from anymo.sync.format.keys import AuditKey

    return AuditKey.parse(text)


# These give the command the text.
TIME = ValueType("time", _time, may_be_empty=True)  # A date alone means the end of that day.
START_TIME = ValueType("time", _start_time, may_be_empty=True)  # Here it means the start.
CHECKPOINT = ValueType("checkpoint", _checkpoint)
AGENT_ID = ValueType("agent id", _agent_id)
TASK = ValueType("task", _task)
SKILL_NAME = ValueType("skill name", _skill_name, may_be_empty=True)
PROVIDER_NAME = ValueType("provider name", _provider_name)
KEY_VARIABLE = ValueType("variable", _key_variable)
MODEL_NAME = ValueType("model name", _model_name)
BASE_URL = ValueType("url", _base_url)
AGE = ValueType("age", _age)
STORE = ValueType("store", _store)
CHAIN_ENDPOINT = ValueType("url", _chain_endpoint)
OPTIONAL_CHAIN_ENDPOINT = ValueType("url", _chain_endpoint, may_be_empty=True)
ADDRESS = ValueType("address", _address, may_be_empty=True)

# These give it what the text stands for.
ADDRESS_OR_NONE = ValueType("address", _address_or_none)
SKILL_INPUT = ValueType("input", _skill_input)
PUBLIC_KEY = ValueType("public key", _public_key)
AUDIT_KEY = ValueType("audit key", _audit_key, may_be_empty=True)
