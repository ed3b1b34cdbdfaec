"""An API secret that is a private key, as people really paste it."""

import re
from collections.abc import Collection

from ports.exchange.records import UnusableSecret

_PEM = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*)-----END \1-----", re.DOTALL)
_SPACE = re.compile(r"\\+[rn]|\s")  # base64 has no backslash, so a written \n can only be a line end


def standard_pem(secret: str, venue: str, kinds: Collection[str]) -> str:
    """The key in the one form that ccxt reads rightly: it tells Ed25519 from RSA by the length of the text."""
    from cryptography.exceptions import UnsupportedAlgorithm  # slow, and of no use to a command without keys
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

    if not (found := _PEM.search(secret)):
        raise UnusableSecret("is only part of a PEM key. Give all of it, from its BEGIN line to its END line")
    label, body = found.groups()
    if "ENCRYPTED" in label or "Proc-Type:" in body:
        raise UnusableSecret("is locked with a passphrase. Write a copy without one: openssl pkey -in KEY -out COPY")
    if "OPENSSH" in label:
        raise UnusableSecret("is in OpenSSH's format. Give a PEM key, as `openssl genpkey` writes it")
    if "PRIVATE KEY" not in label:
        raise UnusableSecret(f"is a {label.lower()}. Give the private key")
    pem = f"-----BEGIN {label}-----\n{_SPACE.sub('', body)}\n-----END {label}-----\n"
    try:
        key = serialization.load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UnusableSecret("is a damaged PEM key. Copy it again") from None
    classes = {"RSA": rsa.RSAPrivateKey, "Ed25519": ed25519.Ed25519PrivateKey}
    if not any(isinstance(key, classes[kind]) for kind in kinds):
        raise UnusableSecret(f"is a kind of key that {venue} does not take. Use {' or '.join(kinds)}")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()
