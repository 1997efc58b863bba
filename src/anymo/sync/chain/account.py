"""One account on one EVM chain: reading, pricing, and transactions that are confirmed."""

import re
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

try:
    import eth_abi.abi
    import eth_account
    from eth_keys.datatypes import PublicKey
    from web3 import HTTPProvider, Web3
    from web3.exceptions import ContractLogicError, TransactionNotFound
except ImportError:
    raise MissingExtraError("chain") from None

Call = dict[str, Any]
PATIENCE_SECONDS = 180
_RECEIPT_LAG = 7  # Polls for which a node may know a block but not yet its receipts.
_LEAST_TIP = dict.fromkeys((16661, 16602), 2 * 10**9)  # 0G's chains are said to have a floor.
_NO_SUCH_TOKEN = "0x7e273289"  # The selector of ERC721NonexistentToken.
_SOMEONE_WAS_FIRST = ("stale sequence", "nonce too low", "underpriced", "already known")


def keccak(data: bytes) -> bytes:
    from eth_hash.auto import keccak as hashed  # web3's own wrapper is several times slower.

    return hashed(data)


def address_of(compressed_key: bytes) -> str:
    return str(PublicKey.from_compressed_bytes(compressed_key).to_checksum_address())


def checked_address(text: str) -> str:
    if not Web3.is_address(text := text.strip()):
        raise InputError(f"{text[:50]!r} is not an address, which is 0x and 40 hex digits.")
    return Web3.to_checksum_address(text)


def coins(wei: int) -> str:
    return f"{Decimal(f'{wei / 10**18:.3g}'):f}"


class Account:
    def __init__(self, rpc: str, secret: bytes | None) -> None:
        if not (url := re.fullmatch(r"https?://(?:[^/?]*@)?([\w.-]+(?::\d+)?)([/?].*)?", rpc)):
            raise InputError("A chain's endpoint looks like https://evmrpc-testnet.0g.ai.")
        self._host, self._private = url[1], (rpc, url[2] or "")
        provider = HTTPProvider(rpc, {"timeout": 30}, exception_retry_configuration=None)
        provider.global_ccip_read_enabled = False  # Or a contract could have us fetch any URL.
        self._eth: Any = Web3(provider, middleware=[]).eth
        self._signer = secret and eth_account.Account.from_key(secret)
        self.address: str = self._signer.address if self._signer else ""
        with self._translating():
            self.chain = int(self._eth.chain_id)

    def balance(self) -> int:
        with self._translating():
            return int(self._eth.get_balance(self.address))

    def code_at(self, address: str) -> bytes:
        with self._translating():
            return bytes(self._eth.get_code(checked_address(address)))

    @staticmethod
    def call(to: str, function: str, types: Sequence[str], values: Sequence[Any]) -> Call:
        selector = keccak(f"{function}({','.join(types)})".encode())[:4]
        return {"to": checked_address(to), "data": selector + eth_abi.abi.encode(types, values)}

    def read(
        self, to: str, function: str, types: list[str], values: list[Any], returns: list[str]
    ) -> tuple[Any, ...]:
        with self._translating():
            return eth_abi.abi.decode(
                returns, self._eth.call(self.call(to, function, types, values))
            )

    def cost(self, call: Call) -> int:
        """The most that it will take, in wei. Raises if the contract would refuse it."""
        priced = self._priced(call)
        return int(priced["gas"] * priced["maxFeePerGas"] + call.get("value", 0))

    def prices(self) -> dict[str, int]:
        with self._translating():
            tip = max(self._eth.max_priority_fee, _LEAST_TIP.get(self.chain, 0))
            base = self._eth.get_block("latest")["baseFeePerGas"]
        return {"maxPriorityFeePerGas": tip, "maxFeePerGas": 2 * base + tip}

    def require(self, wei: int) -> None:
        if wei > (balance := self.balance()):
            raise ChainError(
                f"Too little money: this needs {coins(wei)}, and {self.address} has "
                f"{coins(balance)} on chain {self.chain}. Nothing was uploaded or sent."
            )

    def send(self, call: Call) -> Any:
        """The receipt, once the transaction is in a block and has succeeded."""
        assert self._signer
        priced = self._priced(call)
        with self._translating():
            nonce = self._eth.get_transaction_count(self.address, "pending")
            signed = self._signer.sign_transaction(priced | {"nonce": nonce, "chainId": self.chain})
            sent = self._eth.send_raw_transaction(signed.raw_transaction)
            receipt = self._receipt(sent, nonce)
        if receipt["status"] != 1:
            self._priced(call)  # This gives the reason, if there still is one.
            raise ChainError(f"The transaction 0x{bytes(sent).hex()} failed.")
        return receipt

    def _receipt(self, sent: bytes, nonce: int) -> Any:
        deadline, pause, misses = time.monotonic() + PATIENCE_SECONDS, 0.01, 0
        while time.monotonic() < deadline:
            with suppress(TransactionNotFound):
                return self._eth.get_transaction_receipt(sent)
            # Machines share the account, so another's transaction can take this one's number.
            misses += self._eth.get_transaction_count(self.address) > nonce
            if misses > _RECEIPT_LAG:
                raise ConflictError("Another machine's transaction came first.")
            time.sleep(pause := min(pause * 2, 1))
        raise OutageError(f"The transaction 0x{bytes(sent).hex()} is not in the chain yet.")

    def _priced(self, call: Call) -> Call:
        with self._translating():
            gas = self._eth.estimate_gas(call | {"from": self.address})
        return call | {"gas": gas * 6 // 5} | self.prices()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except AnymoError:
            raise
        except Exception as error:  # noqa: BLE001 - web3 lets other libraries' errors through.
            cause = str(getattr(error, "message", None) or error)
            for private in self._private:  # An endpoint's path may be an API key.
                cause = cause.replace(private, "...") if len(private) > 1 else cause
            if any(sign in cause.lower() for sign in _SOMEONE_WAS_FIRST):
                raise ConflictError("Another machine's transaction came first.") from None
            if isinstance(error, ContractLogicError):
                cause = "there is no such token" if _NO_SUCH_TOKEN in cause else cause
                raise ChainError(f"The contract refuses: {cause[:200]}.") from None
            cause = "it cannot be reached." if "ConnectionPool" in cause else cause
            raise OutageError(f"The chain at {self._host} failed: {cause[:300]}") from None
