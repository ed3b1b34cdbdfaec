"""Recovers the address that signed an action: EIP-712 over the hash of its MessagePack."""

from Crypto.Hash import keccak
from msgspec import msgpack

from livebot.simulator.venues.hyperliquid.actions import Envelope


def _hash(*parts: bytes) -> bytes:
    return keccak.new(digest_bits=256, data=b"".join(parts)).digest()


_DOMAIN = _hash(
    _hash(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"),
    _hash(b"Exchange"),
    _hash(b"1"),
    (1337).to_bytes(32),
    bytes(32),
)
_AGENT = _hash(b"Agent(string source,bytes32 connectionId)")
_SOURCES = {False: _hash(b"a"), True: _hash(b"b")}


def signer_of(envelope: Envelope, *, testnet: bool) -> str:
    """Any signature that is well formed recovers some address. Raises `ValueError` for one that is not."""
    from coincurve import PublicKey  # not installed on every Python, and no other dialect needs it

    vault, expiry, signature = envelope.vault_address, envelope.expires_after, envelope.signature
    connection = _hash(
        msgpack.encode(envelope.action),
        envelope.nonce.to_bytes(8),
        b"\x01" + bytes.fromhex(vault[2:]) if vault else b"\x00",
        b"" if expiry is None else b"\x00" + expiry.to_bytes(8),
    )
    digest = _hash(b"\x19\x01", _DOMAIN, _hash(_AGENT, _SOURCES[testnet], connection))
    compact = int(signature.r, 16).to_bytes(32) + int(signature.s, 16).to_bytes(32) + bytes([signature.v - 27])
    key = PublicKey.from_signature_and_message(compact, digest, hasher=None)
    return "0x" + _hash(key.format(compressed=False)[1:])[-20:].hex()
