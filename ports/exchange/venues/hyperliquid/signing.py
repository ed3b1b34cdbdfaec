"""Signs an action as the venue's SDK does: EIP-712 over the hash of its MessagePack.

ccxt can do this too, but its Keccak is written in Python and holds the event loop for 3 ms an order.
"""

import re
from importlib.util import find_spec

from Crypto.Hash import keccak
from msgspec import msgpack

from ports.exchange.connection.messages import Json
from ports.exchange.records import UnusableSecret

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def _keccak(data: bytes) -> bytes:
    return keccak.new(digest_bits=256, data=data).digest()


_DOMAIN_TYPE = _keccak(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)")
_PREFIX = b"\x19\x01" + _keccak(_DOMAIN_TYPE + _keccak(b"Exchange") + _keccak(b"1") + (1337).to_bytes(32) + bytes(32))
_AGENT_TYPE = _keccak(b"Agent(string source,bytes32 connectionId)")


def usable_key(secret: str) -> str:
    digits = secret.removeprefix("0x")
    if re.fullmatch("[0-9a-fA-F]{40}", digits):
        raise UnusableSecret("is an address. Hyperliquid needs the API wallet's private key, of 64 hex digits")
    if not (re.fullmatch("[0-9a-fA-F]{64}", digits) and 0 < int(digits, 16) < _CURVE_ORDER):
        raise UnusableSecret("is not an API wallet's private key, which has 64 hex digits")
    if find_spec("coincurve") is None:
        raise UnusableSecret("cannot sign without the package coincurve, which needs Python 3.13 or older")
    return secret


class Signer:
    def __init__(self, secret: str, *, testnet: bool) -> None:
        from coincurve import PrivateKey  # public data needs no key, and works where this is not installed

        self._key = PrivateKey(bytes.fromhex(usable_key(secret).removeprefix("0x")))
        self._agent = _AGENT_TYPE + _keccak(b"b" if testnet else b"a")
        self.address = "0x" + _keccak(self._key.public_key.format(compressed=False)[1:])[-20:].hex()

    def sign(self, action: Json, nonce: int, vault: str | None, expires_after: int | None) -> Json:
        """The order of the action's keys is part of what is signed."""
        packed = msgpack.encode(action) + nonce.to_bytes(8)
        packed += b"\x01" + bytes.fromhex(vault[2:]) if vault else b"\x00"
        if expires_after is not None:
            packed += b"\x00" + expires_after.to_bytes(8)
        digest = _keccak(_PREFIX + _keccak(self._agent + _keccak(packed)))
        signed = self._key.sign_recoverable(digest, hasher=None)
        return {"r": hex(int.from_bytes(signed[:32])), "s": hex(int.from_bytes(signed[32:64])), "v": 27 + signed[64]}
