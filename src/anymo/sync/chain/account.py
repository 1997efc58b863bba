"""One account on one EVM chain: reading, pricing, and transactions that are confirmed."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from anymo.errors import (
    AnymoError,
    ChainError,
    ConflictError,
    InputError,
    MissingExtraError,
    OutageError,
)

_RECURSION_LIMIT = sys.getrecursionlimit()
try:
    import eth_abi.abi
    import eth_account
    from eth_abi.exceptions import EncodingError
    from eth_keys.datatypes import PublicKey
    from web3 import HTTPProvider, Web3
    from web3.exceptions import ContractLogicError, TransactionNotFound
except ImportError:
    raise MissingExtraError("chain") from None
finally:
    # web3 raises it so far that deeply nested JSON would crash the process instead of failing.
    sys.setrecursionlimit(_RECURSION_LIMIT)

Call = dict[str, Any]
PATIENCE_SECONDS = 180
_RECEIPT_LAG = 7  # Polls for which a node may know a block but not yet its receipts.
_LEAST_TIP = dict.fromkeys((16661, 16602), 2 * 10**9)  # 0G's chains are said to have a floor.
_NO_SUCH_TOKEN = "0x7e273289"  # The selector of ERC721NonexistentToken.
_SOMEONE_WAS_FIRST = ("stale sequence", "nonce too low", "underpriced", "already known")


def keccak(data: bytes) -> bytes:
    """Hash data with Keccak-256, as EVM chains and 0G Storage do."""
    from eth_hash.auto import keccak as hashed  # web3's own wrapper is several times slower.

    return hashed(data)


def address_of(compressed_key: bytes) -> str:
    """Return the chain address of a wallet's compressed public key."""
    return str(PublicKey.from_compressed_bytes(compressed_key).to_checksum_address())


def checked_address(text: str) -> str:
    """Validate an address, and return it with the capitals that serve as its checksum."""
    text = text.strip()
    if not Web3.is_address(text):
        raise InputError(f"{text[:50]!r} is not an address, which is 0x and 40 hex digits.")
    return Web3.to_checksum_address(text)


def coins(wei: int) -> str:
    """Show an amount of wei in whole coins, to three significant digits."""
    rounded = Decimal(f"{wei / 10**18:.3g}")
    return f"{rounded:f}"


class Account:
    """A connection to a chain that sends from one address. Without a secret it can only read."""

    def __init__(self, rpc: str, secret: bytes | None) -> None:
        url = re.fullmatch(r"https?://(?:[^/?]*@)?([\w.-]+(?::\d+)?)([/?].*)?", rpc)
        if not url:
            raise InputError("A chain's endpoint looks like https://evmrpc-testnet.0g.ai.")
        self._host, path = url.groups(default="")
        self._private_texts = (rpc, path)  # An endpoint's path may be an API key.
        provider = HTTPProvider(rpc, {"timeout": 30}, exception_retry_configuration=None)
        provider.global_ccip_read_enabled = False  # Or a contract could have us fetch any URL.
        self._eth: Any = Web3(provider, middleware=[]).eth
        self._signer = eth_account.Account.from_key(secret) if secret else None
        self.address: str = self._signer.address if self._signer else ""
        with self._as_own_errors():
            self.chain = int(self._eth.chain_id)

    def quote(self, what: str, wei: int) -> str:
        """Say what something will cost at most, and how much the account has."""
        return (
            f"{what} costs up to {coins(wei)} of chain {self.chain}'s coin. "
            f"{self.address} has {coins(self.balance())}."
        )

    def balance(self) -> int:
        """Return how much the account holds, in wei."""
        with self._as_own_errors():
            return int(self._eth.get_balance(self.address))

    def code_at(self, address: str) -> bytes:
        """Return the bytecode of the contract at an address, which is empty if there is none."""
        with self._as_own_errors():
            return bytes(self._eth.get_code(checked_address(address)))

    @staticmethod
    def call(to: str, function: str, types: Sequence[str], values: Sequence[Any]) -> Call:
        """Encode a call of a contract's function, without sending it."""
        selector = keccak(f"{function}({','.join(types)})".encode())[:4]
        try:
            arguments = eth_abi.abi.encode(types, values)
        except EncodingError as error:
            raise InputError(f"`{function}` cannot take this value: {str(error)[:200]}") from None
        return {"to": checked_address(to), "data": selector + arguments}

    def read(
        self, to: str, function: str, types: list[str], values: list[Any], returns: list[str]
    ) -> tuple[Any, ...]:
        """Call a function that changes nothing, and decode its results as the types `returns`."""
        call = self.call(to, function, types, values)
        with self._as_own_errors():
            return eth_abi.abi.decode(returns, self._eth.call(call))

    def cost(self, call: Call) -> int:
        """Return the most that a call will cost, in wei. Raises if the contract refuses it."""
        priced = self._priced(call)
        return int(priced["gas"] * priced["maxFeePerGas"] + call.get("value", 0))

    def prices(self) -> dict[str, int]:
        """Return the gas price fields for a transaction that is sent now."""
        with self._as_own_errors():
            tip = max(self._eth.max_priority_fee, _LEAST_TIP.get(self.chain, 0))
            base = self._eth.get_block("latest")["baseFeePerGas"]
        return {"maxPriorityFeePerGas": tip, "maxFeePerGas": 2 * base + tip}

    def require(self, wei: int) -> None:
        """Raise ChainError unless the account holds at least this much."""
        balance = self.balance()
        if wei > balance:
            raise ChainError(
                f"Too little money: this needs {coins(wei)}, and {self.address} has "
                f"{coins(balance)} on chain {self.chain}. Nothing was uploaded or sent."
            )

    def send(self, call: Call) -> Any:
        """Send a call, and return its receipt once it is in a block and has succeeded."""
        assert self._signer
        priced = self._priced(call)
        with self._as_own_errors():
            nonce = self._eth.get_transaction_count(self.address, "pending")
            signed = self._signer.sign_transaction(priced | {"nonce": nonce, "chainId": self.chain})
            sent = self._eth.send_raw_transaction(signed.raw_transaction)
            receipt = self._wait_for_receipt(sent, nonce)
        if receipt["status"] != 1:
            self._priced(call)  # This gives the reason, if there still is one.
            raise ChainError(f"The transaction 0x{bytes(sent).hex()} failed.")
        return receipt

    def _wait_for_receipt(self, sent: bytes, nonce: int) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        pause = 0.01
        misses = 0
        while time.monotonic() < deadline:
            with suppress(TransactionNotFound):
                return self._eth.get_transaction_receipt(sent)
            # Machines share the account, so another's transaction can take this one's number.
            if self._eth.get_transaction_count(self.address) > nonce:
                misses += 1
            if misses > _RECEIPT_LAG:
                raise ConflictError("Another machine's transaction came first.")
            pause = min(pause * 2, 1)
            time.sleep(pause)
        raise OutageError(f"The transaction 0x{bytes(sent).hex()} is not in the chain yet.")

    def _priced(self, call: Call) -> Call:
        with self._as_own_errors():
            gas = self._eth.estimate_gas(call | {"from": self.address})
        with_margin = gas * 6 // 5
        return call | {"gas": with_margin} | self.prices()

    @contextmanager
    def _as_own_errors(self) -> Iterator[None]:
        try:
            yield
        except AnymoError:
            raise
        except Exception as error:  # noqa: BLE001 - web3 lets other libraries' errors through.
            raise self._own_error(error) from None

    def _own_error(self, error: Exception) -> AnymoError:
        cause = str(getattr(error, "message", None) or error)
        for private in self._private_texts:
            if len(private) > 1:
                cause = cause.replace(private, "...")
        if any(sign in cause.lower() for sign in _SOMEONE_WAS_FIRST):
            return ConflictError("Another machine's transaction came first.")
        if isinstance(error, ContractLogicError):
            if _NO_SUCH_TOKEN in cause:
                cause = "there is no such token"
            return ChainError(f"The contract refuses: {cause[:200]}.")
        if "ConnectionPool" in cause:
            cause = "it cannot be reached."
        return OutageError(f"The chain at {self._host} failed: {cause[:300]}")
