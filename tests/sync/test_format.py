"""A reader made from docs/sync-format.md, and a store that a release wrote."""

import gzip
import hashlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import ed25519, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from support import ANYMO, needs, run, run_json
from sync_support import values

from anymo import AnymoError
from anymo.safety.known_keys import child_environment
from anymo.sync.audit import audit
from anymo.sync.engine import Engine
from anymo.sync.format.keys import Operator
from anymo.sync.transfer.handover import Transfer

TESTS = Path(__file__).parents[1]
SECRET, AGENT = bytes(range(32)), "00112233445566778899aabbccddeeff"


def derive(secret, purpose):
    return HKDF(hashes.SHA256(), 32, None, b"anymo/1 " + purpose.encode()).derive(secret)


def opened(key, blob, binding):
    return json.loads(gzip.decompress(AESGCM(key).decrypt(blob[:12], blob[12:], binding)))


def test_the_vectors():
    page = (TESTS.parent / "docs/sync-format.md").read_text()
    vectors = re.findall(r"\| `(.+)` \| `([0-9a-f]{64})` \|", page)
    assert len(vectors) == 6
    for purpose, key in vectors:
        assert derive(SECRET, purpose).hex() == Operator(SECRET).key(purpose).hex() == key
    public, blob = page.partition("```text")[2].split()[:2]
    binding = f"anymo/1 blob {AGENT} 3 manifest 1".encode()
    assert opened(derive(SECRET, "user memory"), bytes.fromhex(blob), binding) == {}
    assert str(Operator(SECRET).public) == public


def test_a_store_reads_as_the_page_says(ws, store):
    ws.memory.save("persona", "A walrus", type="agent-persona")
    Engine(ws, Operator(SECRET)).sync(str(store))
    _, signature, body = (store / "head").read_bytes().split(b"\n")
    signer = ed25519.Ed25519PrivateKey.from_private_bytes(derive(SECRET, "signing")).public_key()
    signer.verify(bytes.fromhex(signature.decode()), b"anymo/1 head\n" + body)
    head = json.loads(body)

    def blob(slot, label, reference):
        name, size, version = reference
        data = (store / "blobs" / name).read_bytes()
        assert (hashlib.sha256(data).hexdigest(), len(data)) == (name, size)
        return data, f"anymo/1 blob {head['agent']} {slot} {label} {version}".encode()

    sealed, info = blob(4, "key", head["slots"][4])
    suite = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
    sealing = x25519.X25519PrivateKey.from_private_bytes(derive(SECRET, "sealing"))
    key = derive(suite.decrypt(sealed, sealing, info), "agent memory")
    ((label, (_, reference)),) = opened(key, *blob(2, "manifest", head["slots"][2]))[
        "parts"
    ].items()
    assert opened(key, *blob(2, label, reference))["revisions"][0]["value"] == "A walrus"


@pytest.mark.parametrize("saved", sorted(TESTS.glob("formats/sync-*")), ids=lambda path: path.name)
def test_a_released_store_and_transfer_file_open_whole(saved, ws, machine):
    Engine(ws, Operator(SECRET)).restore(str(saved / "store"))
    assert values(ws) == {"persona": "A walrus", "db": "Postgres 16"}
    assert ws.memory.undo("db").value == "Postgres 14"
    assert audit(ws, None, Operator(SECRET)).tool_calls[0]["tool"] == "read_file"
    Transfer(new := machine(), Operator(SECRET[::-1])).accept((saved / "transfer").read_bytes())
    assert values(new) == {"persona": "A walrus"}


def test_a_key_survives_being_pasted_and_a_mistake_is_named():
    made = Operator(SECRET)
    pasted = f'\ufeff "{made.secret_key[:30].upper()}\r\n{made.secret_key[30:]}"\r\n'
    assert Operator.parse(pasted).public == made.public
    for text, why in (
        (made.secret_key[:-1], "cut short"),
        (made.secret_key.replace("aaaq", "aabq"), "mistyped"),
        (str(made.public), "is a public key"),
        ("0x12", "is not a secret key"),
    ):
        with pytest.raises(AnymoError, match=why):
            Operator.parse(text)


def test_without_a_keychain_the_key_is_printed_and_kept_nowhere(home, operator):
    env = {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring", "ANYMO_OPERATOR_KEY": ""}
    done = run("operator", "new", "--json", cwd=home, env=env)
    made = json.loads(done.stdout)
    assert "Keep the secret" in done.stderr and "ANYMO_OPERATOR_KEY" in done.stderr
    assert not [path for path in home.rglob("*") if path.is_file()]
    assert "no operator key" in run("operator", "show", env=env).stderr
    shown = run_json("operator", "show", env={"ANYMO_OPERATOR_KEY": made["secret_key"]})
    assert shown["public_key"] == made["public_key"]
    assert "ANYMO_OPERATOR_KEY" not in child_environment()


def test_a_real_keychain_keeps_the_first_key_until_it_is_replaced(root):
    needs("dbus-run-session")
    needs("gnome-keyring-daemon")
    command, other = f"{shlex.join(ANYMO)} operator", Operator(SECRET)
    script = f"""
        echo -n password | gnome-keyring-daemon --foreground --unlock --components=secrets >&2 &
        trap "kill $!" EXIT
        until dbus-send --print-reply --dest=org.freedesktop.DBus / \
            org.freedesktop.DBus.ListNames | grep -q freedesktop.secrets; do sleep 0.1; done
        {command} new --json; {command} new --json; {command} show --json
        echo {other.secret_key} | {command} import --replace --yes --json; {command} show --json
    """
    done = subprocess.run(["dbus-run-session", "sh", "-ec", script], cwd=root, capture_output=True)
    first, second, shown, _, replaced = map(json.loads, done.stdout.splitlines())
    assert first["in_keychain"] and not second["in_keychain"]
    assert (shown["public_key"], replaced["public_key"]) == (first["public_key"], str(other.public))
