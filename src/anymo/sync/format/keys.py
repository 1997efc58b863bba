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
    """Make a 32-byte key from a secret. Each purpose gives an unrelated key."""
    info = f"anymo/1 {purpose}".encode()
    return HKDF(hashes.SHA256(), length=32, salt=None, info=info).derive(secret)


def is_signed(signer: bytes, signature: bytes, message: bytes) -> bool:
    """Return whether the holder of the Ed25519 public key `signer` signed the message."""
    try:
        ed25519.Ed25519PublicKey.from_public_bytes(signer).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


class PublicKey(msgspec.Struct, frozen=True):
    """The public halves of an operator's three key pairs, which are safe to give to anyone."""

    signing: bytes
    sealing: bytes
    wallet: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a key from its `anymo-public-` text."""
        data = _decoded("public", text, 97)
        return cls(signing=data[:32], sealing=data[32:64], wallet=data[64:])

    def __str__(self) -> str:
        return _encoded("public", self.signing + self.sealing + self.wallet)

    def seal(self, data: bytes, binding: str) -> bytes:
        """Encrypt data so that only this operator can open it, and only with the same binding."""
        try:
            key = x25519.X25519PublicKey.from_public_bytes(self.sealing)
            return _HPKE.encrypt(data, key, binding.encode())
        except ValueError as error:
            raise InputError(f"Nothing can be sealed to this public key: {error}") from None


class AuditKey(msgspec.Struct, frozen=True):
    """A key to lend, which checks one operator's heads and opens one agent's activity log.

    It opens no memory and can write nothing.
    """

    signer: bytes
    activity: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a key from its `anymo-audit-` text."""
        data = _decoded("audit", text, 64)
        return cls(signer=data[:32], activity=data[32:])

    def __str__(self) -> str:
        return _encoded("audit", self.signer + self.activity)


class Operator:
    """The person who owns an agent, represented by the secret that all their keys come from."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self.secret_key = _encoded("secret", secret)
        protect(self.secret_key)
        self._signing = ed25519.Ed25519PrivateKey.from_private_bytes(self.key("signing"))
        self._sealing = x25519.X25519PrivateKey.from_private_bytes(self.key("sealing"))
        wallet = ec.derive_private_key(int.from_bytes(self.key("wallet")), ec.SECP256K1())
        self.public = PublicKey(
            signing=self._signing.public_key().public_bytes_raw(),
            sealing=self._sealing.public_key().public_bytes_raw(),
            wallet=wallet.public_key().public_bytes(
                serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
            ),
        )

    @classmethod
    def new(cls) -> Self:
        """Make an operator with a random secret, which is not stored anywhere yet."""
        return cls(os.urandom(32))

    @classmethod
    def parse(cls, text: str, source: str = "That") -> Self:
        """Read a secret from its `anymo-secret-` text. An error names `source` as its origin."""
        return cls(_decoded("secret", text, 32, source))

    @classmethod
    def load(cls) -> Self:
        """Find the secret in the environment, or else in the system's keychain."""
        given = os.environ.get(VARIABLE, "").strip()
        if given:
            return cls.parse(given, VARIABLE)
        trouble = ""
        try:
            stored = keychain.load_secret(_KEYCHAIN_ENTRY)
        except KeychainError as error:
            stored = None
            trouble = f" {error}"
        if not stored:
            raise SyncError(
                f"There is no operator key. Put yours in {VARIABLE}, or make one with "
                f"`anymo operator new`.{trouble}"
            )
        return cls.parse(stored, "The keychain's entry")

    def keep(self, *, replace: bool = False) -> None:
        """Save the secret in the keychain. Overwriting another one takes `replace`."""
        if not replace and keychain.load_secret(_KEYCHAIN_ENTRY) not in (None, self.secret_key):
            raise KeychainError("The keychain already holds another operator key.")
        keychain.store_secret(_KEYCHAIN_ENTRY, self.secret_key)

    def key(self, purpose: str) -> bytes:
        """Derive this operator's key for one purpose."""
        return derive(self._secret, purpose)

    def audit_key(self, agent: str) -> AuditKey:
        """Derive the key that lets someone else audit this agent."""
        return AuditKey(signer=self.public.signing, activity=self.key(f"activity {agent}"))

    def sign(self, message: bytes) -> bytes:
        """Return the message's Ed25519 signature, which `is_signed` checks."""
        return self._signing.sign(message)

    def unseal(self, sealed: bytes, binding: str) -> bytes | None:
        """Open what `PublicKey.seal` made. Another key or binding, or damage, gives None."""
        try:
            return _HPKE.decrypt(sealed, self._sealing, binding.encode())
        except (InvalidTag, ValueError):
            return None


def _encoded(kind: str, data: bytes) -> str:
    checksum = hashlib.sha256(data).digest()[:4]
    body = base64.b32encode(data + checksum).decode().rstrip("=").lower()
    return f"anymo-{kind}-{body}"


def _decoded(kind: str, text: str, size: int, source: str = "That") -> bytes:
    # Pasting can add spaces, line breaks, quotes and a byte order mark.
    text = "".join(text.lower().split()).strip("\ufeff\"'")
    given = next((name for name in _KINDS if text.startswith(f"anymo-{name}-")), "")
    if given != kind:
        instead = f"is {_KINDS[given]}, not" if given else "is not"
        raise InputError(f"{source} {instead} {_KINDS[kind]}, which starts with anymo-{kind}-.")
    body = text.removeprefix(f"anymo-{kind}-")
    padding = "=" * (-len(body) % 8)
    try:
        data = base64.b32decode(body + padding, casefold=True)[:size]
    except ValueError:
        data = b""
    if len(data) != size or _encoded(kind, data) != text:
        raise InputError(f"{source} is {_KINDS[kind]} that is cut short or mistyped.")
    return data
