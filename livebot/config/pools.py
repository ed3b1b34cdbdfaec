"""Opens the node of a declared pool's chain. Its address is a secret, since it usually holds a key."""

from contextlib import AbstractAsyncContextManager

from livebot.config.secrets import require_secret
from livebot.errors import OperationFailed, UserError
from ports.pools import PoolReader, PoolRefused, PoolSource, PoolUnreadable


def rpc_address(name: str, source: PoolSource) -> str:
    from yarl import URL  # slow to import, and every backtest loads this module

    address = require_secret(_variable(source), f"Pool series {name!r} on {source.chain}")
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError(f"{_variable(source)} is not an http:// or https:// address.")
    return address


def open_pool(name: str, source: PoolSource) -> AbstractAsyncContextManager[PoolReader]:
    try:
        from ports.chain.reader import open_reader
    except ImportError:
        raise UserError("Pool prices need an extra. In livebot's checkout, run: pip install '.[pools]'") from None
    return open_reader(rpc_address(name, source), source)


def pool_error(name: str, source: PoolSource, failure: PoolUnreadable) -> UserError | OperationFailed:
    kind = UserError if isinstance(failure, PoolRefused) else OperationFailed
    return kind(f"Pool series {name!r} cannot be read through {_variable(source)}: {failure}.")


def _variable(source: PoolSource) -> str:
    return f"LIVEBOT_RPC_{source.chain_id}"
