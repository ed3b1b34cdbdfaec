"""A pool contract with Uniswap V3's interface, which PancakeSwap V3 and Aerodrome Slipstream share."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from decimal import Context, Decimal
from typing import Any, NamedTuple, Self

import msgspec
from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError
from eth_utils.crypto import keccak

from ports.chain.request_size import RequestSize
from ports.chain.rpc import Call, Data, NodeError, Quantity, Rpc, result_of
from ports.pools import PoolRefused, PoolSource, PoolUnreadable

_SWAP = "Swap(address,address,int256,int256,uint160,uint128,int24"
_SWAP_TOPICS = [
    "0x" + keccak(text=_SWAP + end).hex() for end in (")", ",uint128,uint128)")
]  # PancakeSwap adds its fees
_OTHER_KINDS = {
    "getReserves()": "a Uniswap V2 or classic Aerodrome pool",
    "globalState()": "an Algebra pool",
    "A()": "a Curve pool",
    "decimals()": "a token",
}
_REVERTED = re.compile(r"revert|invalid (opcode|jump)|InvalidFEOpcode", re.I)
_NO_OLD_STATE = re.compile(r"missing trie|historical state|state.*(not |un)available|prun|archive|OutOfRange", re.I)
_FIRST_LOG_BLOCKS, _MOST_LOG_BLOCKS = 2_000, 10_000
_PRICE_DIGITS = Context(prec=30)


class Swap(NamedTuple):
    block: int
    place: int
    quote_amount: int  # in the token's smallest unit
    sqrt_price: int  # after it


class _Log(msgspec.Struct, rename="camel"):
    block_number: Quantity
    log_index: Quantity
    data: Data
    removed: bool = False


class V3Pool:
    def __init__(self, rpc: Rpc, source: PoolSource, tokens: Sequence[str], decimals: Sequence[int]) -> None:
        self._rpc, self._address, self._decimals = rpc, source.pool, decimals
        self._quote_side = 1 - tokens.index(source.asset)
        self.quote = tokens[self._quote_side]
        self._log_blocks = RequestSize(_FIRST_LOG_BLOCKS, _MOST_LOG_BLOCKS)

    @classmethod
    async def verified(cls, rpc: Rpc, source: PoolSource) -> Self:
        """Raises `PoolRefused` for a wrong chain, another kind of contract, or an asset that is not in the pool."""
        pool = source.pool
        chain_id = int(result_of((await rpc.batch([("eth_chainId", ())]))[0], Quantity, "its chain id"), 16)
        if chain_id != source.chain_id:
            raise PoolRefused(f"the node serves chain eip155:{chain_id}, and not {source.chain}")
        functions = {"token0()": "address", "token1()": "address", "tickSpacing()": "int24", "slot0()": "uint160"}
        answers = await rpc.batch([_call(pool, function) for function in functions])
        values = list(map(_returned, answers, functions.values()))
        if None in values:
            kind = await _kind_of(rpc, pool)
            raise PoolRefused(f"{pool} on {source.chain} is {kind}. Only pools with Uniswap V3's interface can be read")
        tokens = [token.lower() for token in values[:2]]
        if source.asset not in tokens:
            raise PoolRefused(f"pool {pool} holds {tokens[0]} and {tokens[1]}, and not the asset {source.asset}")
        decimals = [_returned(each, "uint8") for each in await rpc.batch([_call(t, "decimals()") for t in tokens])]
        if None in decimals:
            raise PoolRefused(f"token {tokens[decimals.index(None)]} does not state its decimals")
        return cls(rpc, source, tokens, decimals)

    def price(self, sqrt_price: int) -> Decimal:
        """The pool keeps the square root of token1's units per unit of token0, times 2**96."""
        amounts = 2**192 * 10 ** self._decimals[1], sqrt_price**2 * 10 ** self._decimals[0]
        return _PRICE_DIGITS.divide(amounts[self._quote_side], amounts[1 - self._quote_side])

    def whole_quote(self, units: int) -> Decimal:
        return Decimal(f"{units}e-{self._decimals[self._quote_side]}")

    async def sqrt_prices(self, blocks: Sequence[int]) -> dict[int, int]:
        """By block, at its end. A block before the pool was deployed and given a price is left out."""
        answers = await self._rpc.batch([_call(self._address, "slot0()", hex(block)) for block in blocks])
        prices = {}
        for block, answer in zip(blocks, answers, strict=True):
            if isinstance(answer, NodeError) and _NO_OLD_STATE.search(answer.message):
                raise PoolRefused(
                    f"the node lacks the state of block {block:,} ({answer.message}). Use an archive node"
                )
            if (data := result_of(answer, Data, f"the price at block {block:,}")) != "0x":
                prices[block] = _decoded(["uint160"], data)[0]
        return {block: price for block, price in prices.items() if price}

    async def swaps(self, first: int, last: int) -> AsyncIterator[list[Swap]]:
        """In order. A range that the provider refuses is halved, since each words its cap differently."""
        while first <= last:
            until = min(first + self._log_blocks.value - 1, last)
            query = {"address": self._address, "topics": [_SWAP_TOPICS], "fromBlock": hex(first), "toBlock": hex(until)}
            (answer,) = await self._rpc.batch([("eth_getLogs", (query,))])
            if isinstance(answer, NodeError) and until > first:
                self._log_blocks.refused(until - first + 1)
                continue
            yield await asyncio.to_thread(self._swaps_in, answer, first, until)
            self._log_blocks.accepted()
            first = until + 1

    def _swaps_in(self, answer: msgspec.Raw | NodeError, first: int, last: int) -> list[Swap]:
        swaps = set()
        for log in result_of(answer, list[_Log], f"the swaps of block {first:,}"):
            *amounts, price = _decoded(["int256", "int256", "uint160"], log.data)
            if first <= (block := int(log.block_number, 16)) <= last and not log.removed:
                swaps.add(Swap(block, int(log.log_index, 16), abs(amounts[self._quote_side]), price))
        return sorted(swaps)


def _call(address: str, function: str, block: str = "latest") -> Call:
    return "eth_call", ({"to": address, "data": "0x" + keccak(text=function)[:4].hex()}, block)


def _decoded(types: Sequence[str], data: str) -> tuple[Any, ...]:
    """Only the leading values: the forks differ in those that follow."""
    try:
        return decode(types, bytes.fromhex(data[2:]))
    except DecodingError:
        raise PoolUnreadable(f"the node gave data that is not {', '.join(types)}") from None


def _returned(answer: msgspec.Raw | NodeError, kind: str) -> Any:
    """The first value, or None if the contract has no such function."""
    if isinstance(answer, NodeError) and (answer.code == 3 or _REVERTED.search(answer.message)):
        return None
    data = result_of(answer, Data, "the contract's answer")
    try:
        return _decoded([kind], data)[0]
    except PoolUnreadable:
        return None


async def _kind_of(rpc: Rpc, address: str) -> str:
    code, *answers = await rpc.batch([("eth_getCode", (address, "latest")), *(_call(address, f) for f in _OTHER_KINDS)])
    if result_of(code, Data, "the contract's code") == "0x":
        return "not a contract"
    kinds = zip(_OTHER_KINDS.values(), answers, strict=True)
    return next((kind for kind, answer in kinds if _returned(answer, "uint256") is not None), "an unknown contract")
