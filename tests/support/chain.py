"""A local chain with real pool contracts, and a provider in front of it that can impose caps."""

import asyncio
import contextlib
import json
import re
import subprocess
from decimal import Decimal
from math import isqrt
from pathlib import Path

import aiohttp
import requests
from aiohttp import web
from eth_abi import encode
from eth_utils import keccak

PACKAGES = ["@foundry-rs/anvil@1.7.1", "@uniswap/v3-core@1.0.1", "@pancakeswap/v3-core@1.0.2", "solc@0.8.28"]
POOLS = {"uniswap": "UniswapV3Pool", "pancakeswap": "PancakeV3Pool"}
CHAIN = "eip155:31337"
KEY = "k3y-0f-the-provider"


def install(folder):
    """Gives the anvil program, and each contract's bytecode by name."""
    npm = ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *PACKAGES]
    subprocess.run(npm, check=True, capture_output=True)
    modules, source = folder / "node_modules", Path(__file__).parents[1] / "pools"
    subprocess.run([modules / ".bin/solcjs", "--bin", "-o", folder, "Market.sol"], cwd=source, check=True)
    code = {file.stem.rpartition("_")[2]: bytes.fromhex(file.read_text()) for file in folder.glob("*.bin")}
    for maker, name in POOLS.items():
        artifact = modules / f"@{maker}/v3-core/artifacts/contracts/{name}.sol/{name}.json"
        code[maker] = bytes.fromhex(json.loads(artifact.read_text())["bytecode"][2:])
    return next(modules.glob("@foundry-rs/anvil-*/bin/anvil")), code


@contextlib.contextmanager
def running_chain(anvil, code, start, *options):
    command = [anvil, "--port", "0", "--timestamp", str(start), "--no-mining", "--order", "fifo", *options]
    command += ["--cache-path", anvil.with_name("cache")]
    log = anvil.with_name("anvil.log")
    with log.open("w") as output, subprocess.Popen([*command, "--gas-limit", str(10**9)], stdout=output) as process:
        try:
            while not (listening := re.search(r"Listening on (\S+)\n", log.read_text())):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    assert process.wait(0.02) is None, log.read_text()
            with requests.Session() as session:
                session.trust_env = False
                yield Chain(session, f"http://{listening[1]}", code, start)
        finally:
            process.kill()


class Chain:
    """Times are in seconds. The coin has 18 decimals, and the dollar 6."""

    def __init__(self, session, url, code, start):
        self._session, self.url, self.code, self.time = session, url, code, start
        self._sender = self.rpc("eth_accounts")[0]
        self._pending = []
        self.coin, self.dollar = (self.deploy("Token", ["uint8"], [places]) for places in (18, 6))

    def rpc(self, method, *params):
        reply = self._session.post(self.url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        assert "error" not in reply.json(), reply.text
        return reply.json()["result"]

    def mine(self, time=None):
        self.time = time or self.time + 1
        self.rpc("evm_mine", self.time)
        receipts = [self.rpc("eth_getTransactionReceipt", sent) for sent in self._pending]
        self._pending.clear()
        assert all(receipt["status"] == "0x1" for receipt in receipts)
        return receipts

    def deploy(self, name, types=(), values=()):
        self._send(None, self.code[name] + encode(types, values))
        return self.mine()[-1]["contractAddress"]

    def open_pool(self, price, maker="uniswap"):
        self._trader = self.deploy("Trader")
        terms = self.code[maker], *sorted((self.coin, self.dollar)), self._sqrt_price(price)
        self._send(self._trader, _calldata("open(bytes,address,address,uint160)", *terms))
        self.mine()
        self.pool = "0x" + self.view(self._trader, "pool()")[-40:]

    def trade(self, time, *prices):
        """One block, with a swap to each price. Gives the dollars that went in and out of the pool."""
        for price in prices:
            self._send(self._trader, _calldata("moveTo(uint160)", self._sqrt_price(price)))
        before = self._dollars()
        self.mine(time)
        return abs(self._dollars() - before)

    def view(self, address, function, *values):
        return self.rpc("eth_call", {"to": address, "data": "0x" + _calldata(function, *values).hex()}, "latest")

    def _dollars(self):
        return Decimal(int(self.view(self.dollar, "balanceOf(address)", self.pool), 16)) / 10**6

    def _sqrt_price(self, price):
        dollars, coins = round(price * 10**6), 10**18
        return isqrt(2**192 * dollars // coins if self.coin < self.dollar else 2**192 * coins // dollars)

    def _send(self, to, data):
        sent = {"from": self._sender, "to": to, "data": "0x" + data.hex(), "gas": hex(10**7)}
        self._pending.append(self.rpc("eth_sendTransaction", sent))


def _calldata(function, *values):
    types = list(filter(None, function[:-1].partition("(")[2].split(",")))
    return keccak(text=function)[:4] + encode(types, values)


class Provider:
    """Passes requests on to the chain, unless `intercept(calls)` gives a response of its own."""

    def __init__(self, chain):
        self._chain = chain
        self.requests = []
        self.intercept = lambda calls: None

    @contextlib.asynccontextmanager
    async def serve(self):
        app = web.Application()
        app.router.add_post(f"/v2/{KEY}", self._answer)
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v2/{KEY}"
        try:
            async with aiohttp.ClientSession() as self._session:
                yield self
        finally:
            await runner.cleanup()

    async def _answer(self, request):
        body = await request.json()
        calls = body if isinstance(body, list) else [body]
        self.requests.append(calls)
        if (response := self.intercept(calls)) is not None:
            return await response if asyncio.iscoroutine(response) else response
        async with self._session.post(self._chain.url, json=body) as reply:
            answers = await reply.json()
        return web.json_response(answers[::-1] if isinstance(answers, list) else answers)  # any order is allowed


def errors(calls, message, code=-32005):
    return web.json_response([{"id": call["id"], "error": {"code": code, "message": message}} for call in calls])
