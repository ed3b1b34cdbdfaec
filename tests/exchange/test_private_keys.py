"""A private key works as people paste it, or the error names the variable and the cause."""

from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from livebot.daemon.connection import require_credentials
from livebot.errors import UserError
from ports.exchange import Credentials, open_exchange
from ports.execution import KeyRefused
from tests.support.exchange import opened
from tests.support.virtual_time import in_virtual_time

RSA, ED25519 = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()


def pem(key, form=PrivateFormat.PKCS8, passphrase=None):
    lock = BestAvailableEncryption(passphrase) if passphrase else NoEncryption()
    return key.private_bytes(Encoding.PEM, form, lock).decode()


@pytest.fixture
def secret_from(monkeypatch):
    def read(venue, text):
        monkeypatch.setenv("LIVEBOT_API_KEY", "a-made-up-key")
        monkeypatch.setenv("LIVEBOT_API_SECRET", text)
        return require_credentials(SimpleNamespace(exchange=SimpleNamespace(id=venue)), "trading").secret

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n", "\\r\\n", "\\\\n", " ", ""])
@pytest.mark.parametrize(("venue", "key"), [("binanceusdm", ED25519), ("binanceusdm", RSA), ("bybit", RSA)])
def test_any_line_ends_give_the_same_key(secret_from, venue, key, line_end):
    assert secret_from(venue, pem(key).replace("\n", line_end)) == pem(key)


CAUSES = {
    "passphrase": pem(RSA, passphrase=b"sesame"),
    "locked": pem(RSA, PrivateFormat.TraditionalOpenSSL, b"sesame"),
    "OpenSSH": pem(ED25519, PrivateFormat.OpenSSH),
    "public key": RSA.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
    "only part": pem(RSA)[:200],
    "damaged": pem(RSA)[:200] + pem(RSA)[400:],
    "does not take": pem(ec.generate_private_key(ec.SECP256R1())),
}


@pytest.mark.not_on("hyperliquid", because="a wallet signs")
@pytest.mark.parametrize("cause", CAUSES)
def test_a_key_that_cannot_sign_is_refused_with_its_cause(secret_from, venue, cause):
    with pytest.raises(UserError, match=f"^LIVEBOT_API_SECRET .*{cause}") as refusal:
        secret_from(venue, CAUSES[cause])
    assert CAUSES[cause][40:60] not in str(refusal.value)


def test_bybit_takes_no_ed25519_key(secret_from):
    with pytest.raises(UserError, match="Use RSA"):
        secret_from("bybit", pem(ED25519))


@pytest.mark.not_on("hyperliquid", because="a wallet signs")
@in_virtual_time
async def test_a_refused_signature_names_the_secret(venue):
    async with opened(venue) as (sim, _):
        keys = Credentials(sim.api_key, "not-the-secret")
        async with open_exchange(venue, keys, transport=sim.network, wall_clock=sim.clock.seconds) as exchange:
            with pytest.raises(KeyRefused, match="LIVEBOT_API_SECRET"):
                await exchange.port.positions()
