"""ccxt, which builds and signs every REST request, and the signature of an order frame."""

import base64
import copy
import hmac
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ports.exchange.records import Credentials


def signer(ccxt_id: str, credentials: Credentials | None, now: Callable[[], int], settings: Mapping[str, Any]) -> Any:
    """A ccxt exchange that holds these keys and tells this time. It never does I/O."""
    exchange = copy.copy(_template(ccxt_id))
    for name, overrides in settings.items():
        setattr(exchange, name, getattr(exchange, name) | overrides)
    exchange.milliseconds = now
    if credentials:
        exchange.apiKey = credentials.key
        exchange.secret = credentials.secret
        exchange.password = credentials.passphrase
        exchange.rsa = _rsa_with_key_kept(credentials.secret)
    return exchange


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


@cache
def _template(ccxt_id: str) -> Any:
    return getattr(_import_alone(f"ccxt.{ccxt_id}"), ccxt_id)({"synchronous": False})  # so it makes no HTTP session


def _import_alone(module: str) -> Any:
    """Import one exchange without running ccxt's `__init__`, which loads a hundred more and doubles the memory.

    The bare package is withdrawn afterwards, so a later `import ccxt` gets the real one.
    """
    spec = None if "ccxt" in sys.modules else importlib.util.find_spec("ccxt")
    if spec is None:
        return importlib.import_module(module)
    sys.modules["ccxt"] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module(module)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "ccxt"]:
            del sys.modules[name]
