"""An operator's one secret, and the keys that derive from it. See docs/sync-format.md."""

import base64
import hashlib
import os
from typing import Self

import msgspec
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, hpke, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, x25519
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from anymo.errors import InputError, KeychainError, SyncError
from anymo.safety import keychain
from anymo.safety.known_keys import protect

VARIABLE = "ANYMO_OPERATOR_KEY"
_KEYCHAIN_ENTRY = "operator"
_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_KINDS = {"secret": "a secret key", "public": "a public key", "audit": "an audit key"}


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, f"anymo/1 {purpose}".encode()).derive(secret)


def is_signed(signer: bytes, signature: bytes, message: bytes) -> bool:
    try:
        ed25519.Ed25519PublicKey.from_public_bytes(signer).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


class PublicKey(msgspec.Struct, frozen=True):
    signing: bytes
    sealing: bytes
    wallet: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        data = _decoded("public", text, 97)
        return cls(data[:32], data[32:64], data[64:])

    def __str__(self) -> str:
        return _encoded("public", self.signing + self.sealing + self.wallet)

    def seal(self, data: bytes, binding: str) -> bytes:
        try:
            key = x25519.X25519PublicKey.from_public_bytes(self.sealing)
            return _HPKE.encrypt(data, key, binding.encode())
        except ValueError as error:
            raise InputError(f"Nothing can be sealed to this public key: {error}") from None


class AuditKey(msgspec.Struct, frozen=True):
    """Checks one operator's heads and opens one agent's activity. It can write nothing."""

    signer: bytes
    activity: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        data = _decoded("audit", text, 64)
        return cls(data[:32], data[32:])

    def __str__(self) -> str:
        return _encoded("audit", self.signer + self.activity)


class Operator:
    def __init__(self, secret: bytes) -> None:
        self._secret, self.secret_key = secret, _encoded("secret", secret)
        protect(self.secret_key)
        self._signing = ed25519.Ed25519PrivateKey.from_private_bytes(self.key("signing"))
        self._sealing = x25519.X25519PrivateKey.from_private_bytes(self.key("sealing"))
        wallet = ec.derive_private_key(int.from_bytes(self.key("wallet")), ec.SECP256K1())
        self.public = PublicKey(
            self._signing.public_key().public_bytes_raw(),
            self._sealing.public_key().public_bytes_raw(),
            wallet.public_key().public_bytes(
                serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
            ),
        )

    @classmethod
    def new(cls) -> Self:
        return cls(os.urandom(32))

    @classmethod
    def parse(cls, text: str, source: str = "That") -> Self:
        return cls(_decoded("secret", text, 32, source))

    @classmethod
    def load(cls) -> Self:
        if given := os.environ.get(VARIABLE, "").strip():
            return cls.parse(given, VARIABLE)
        try:
            stored, trouble = keychain.load_secret(_KEYCHAIN_ENTRY), ""
        except KeychainError as error:
            stored, trouble = None, f" {error}"
        if not stored:
            raise SyncError(
                f"There is no operator key. Put yours in {VARIABLE}, or make one with "
                f"`anymo operator new`.{trouble}"
            )
        return cls.parse(stored, "The keychain's entry")

    def keep(self, *, replace: bool = False) -> None:
        if not replace and keychain.load_secret(_KEYCHAIN_ENTRY) not in (None, self.secret_key):
            raise KeychainError("The keychain already holds another operator key.")
        keychain.store_secret(_KEYCHAIN_ENTRY, self.secret_key)

    def key(self, purpose: str) -> bytes:
        return derive(self._secret, purpose)

    def audit_key(self, agent: str) -> AuditKey:
        return AuditKey(self.public.signing, self.key(f"activity {agent}"))

    def sign(self, message: bytes) -> bytes:
        return self._signing.sign(message)

    def unseal(self, sealed: bytes, binding: str) -> bytes | None:
        try:
            return _HPKE.decrypt(sealed, self._sealing, binding.encode())
        except (InvalidTag, ValueError):
            return None


def _encoded(kind: str, data: bytes) -> str:
    checked = data + hashlib.sha256(data).digest()[:4]
    return f"anymo-{kind}-{base64.b32encode(checked).decode().rstrip('=').lower()}"


def _decoded(kind: str, text: str, size: int, source: str = "That") -> bytes:
    text = "".join(text.lower().split()).strip("\ufeff\"'")
    given = next((name for name in _KINDS if text.startswith(f"anymo-{name}-")), "")
    if given != kind:
        instead = f"is {_KINDS[given]}, not" if given else "is not"
        raise InputError(f"{source} {instead} {_KINDS[kind]}, which starts with anymo-{kind}-.")
    body = text.removeprefix(f"anymo-{kind}-")
    try:
        data = base64.b32decode(body + "=" * (-len(body) % 8), casefold=True)[:size]
    except ValueError:
        data = b""
    if len(data) != size or _encoded(kind, data) != text:
        raise InputError(f"{source} is {_KINDS[kind]} that is cut short or mistyped.")
    return data
