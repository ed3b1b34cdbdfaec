"""The keys with which ccxt signs, and the signature of an order frame."""

import base64
import hmac
from collections.abc import Callable
from functools import cache
from typing import Any

from ports.exchange.records import Credentials


def key_and_secret(credentials: Credentials) -> dict[str, Any]:
    """The attributes that a ccxt exchange signs with, on a venue that issues API keys."""
    keys = {"apiKey": credentials.key, "secret": credentials.secret, "password": credentials.passphrase}
    return keys | {"rsa": _rsa_with_key_kept(credentials.secret)}


def frame_signer(exchange: Any) -> Callable[[bytes], str]:
    """Signs with the exchange's secret, be that for HMAC, RSA or Ed25519."""
    secret = exchange.secret
    if "PRIVATE KEY" not in secret:
        return lambda payload: hmac.new(secret.encode(), payload, "sha256").hexdigest()
    if len(secret) > 120:  # how ccxt tells RSA from Ed25519
        return lambda payload: exchange.rsa(payload.decode(), secret, "sha256")
    return lambda payload: exchange.eddsa(payload, secret, "ed25519")


def _rsa_with_key_kept(pem: str) -> Callable[..., str]:
    """ccxt's own `rsa` reads and checks the key anew for each signature, which stalls the event loop for 25 ms."""
    from cryptography.hazmat.primitives import hashes, serialization  # slow, and of no use to a command without keys
    from cryptography.hazmat.primitives.asymmetric import padding

    key: Callable[[], Any] = cache(lambda: serialization.load_pem_private_key(pem.encode(), None))

    def rsa(text: str, _secret: str, algorithm: str) -> str:
        signature = key().sign(text.encode(), padding.PKCS1v15(), getattr(hashes, algorithm.upper())())
        return base64.b64encode(signature).decode()

    return rsa
