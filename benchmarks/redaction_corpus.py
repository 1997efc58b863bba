"""Made-up secrets in the places where tools print them, and harmless look-alikes.

`redaction_cases.txt` holds no values. There, «...» is a secret, and single angle quotes hold a
harmless value. Inside either, {a32} draws 32 characters of an alphabet, {pw} and the like a
password, and {=url} something in base64. ⏎ is a line break and ⇥ a tab.
"""

import base64
import json
import random
import re
import string
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALPHANUMERIC,
    "b": ALPHANUMERIC + "+/",
    "u": ALPHANUMERIC + "-_",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "w": string.ascii_lowercase,
}
WORDS = "maple otter violet harbor copper lantern meadow falcon pepper glacier walnut ember".split()
# Where a token with no context of its own is put. None names it as a secret.
SURROUNDINGS = ("{}", "Use {} for staging.", "Client('{}')", "ok⇥{}⇥2025-01-01", '["{}"]')
PIECE = 8  # A secret counts as stored if this many of its drawn characters survive in a row.


@dataclass(frozen=True)
class Case:
    kind: str
    text: str
    secrets: list[str]
    is_kept_aside: bool

    def is_stored_in(self, redacted: str) -> bool:
        return any(
            secret[start : start + PIECE] in redacted
            for secret in self.secrets
            for start in range(max(1, len(secret) - PIECE + 1))
        )


def cases(seed: int) -> Iterator[Case]:
    """Each case once. Its line decides its part, so no seed moves a shape between the parts."""
    rng = random.Random(seed)
    kind = ""
    for line in Path(__file__).with_name("redaction_cases.txt").read_text("utf-8").splitlines():
        if line.startswith("## "):
            kind = line.removeprefix("## ")
        elif line and kind:
            yield _case(kind, line, rng)


def _case(kind: str, line: str, rng: random.Random) -> Case:
    secrets = []

    def fill(marked: re.Match[str]) -> str:
        value = re.sub(r"\{(=?\w+)\}", lambda field: _draw(field[1], rng), marked[2])
        if marked[1] == "«":
            public_prefix = marked[2].index("{")
            secrets.append(value[public_prefix:])
        return value

    is_bare = re.fullmatch("«[^»]*»", line)
    template = rng.choice(SURROUNDINGS).format(line) if is_bare else line
    text = re.sub("([«‹])(.*?)[»›]", fill, template)
    return Case(
        kind=kind,
        text=text.replace("⏎", "\n").replace("⇥", "\t"),
        secrets=secrets,
        is_kept_aside=zlib.crc32(line.encode()) % 3 == 0,
    )


def _draw(field: str, rng: random.Random) -> str:
    if field.startswith("="):
        return base64.b64encode(_plain(field[1:], rng).encode()).decode()
    match field:
        case "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        case "pw":
            return _draw("a5", rng) + rng.choice(string.digits) + _draw("a6", rng)
        case "sym":
            return _draw("a4", rng) + rng.choice("!#%^*(+?~$") + _draw("pw", rng)
        case "odd":
            return rng.choice("!@#%^&*-+") + _draw("pw", rng)
        case "word":
            return "".join(rng.sample(WORDS, 2)) + rng.choice(["", "7", "2024"])
        case "phrase":
            return " ".join(rng.sample(WORDS, 4))
    return "".join(rng.choices(ALPHABETS[field[0]], k=int(field[1:])))


def _plain(name: str, rng: random.Random) -> str:
    password = _draw("pw", rng)
    label = "PRIVATE" + " KEY-----"
    pem = f"-----BEGIN {label}\n{_draw('b64', rng)}\n{_draw('b64', rng)}\n-----END {label}\n"
    login = base64.b64encode(f"ci:{password}".encode()).decode()
    return {
        "pw": password,
        "url": "postgres://app:" + password + "@db:5432/shop",
        "pem": pem,
        "token": "sk-proj-" + _draw("a48", rng),
        "login": f"deploy:{password}",
        "docker": json.dumps({"auths": {"registry.example.com": {"auth": login}}}),
        "account": json.dumps({"type": "service_account", "private_key": pem}),
        "env": f"PORT=80\nDB_PASSWORD={password}\n",
    }[name]
