"""The race's job with no records and no checks, which shows what the simulator and the sockets cost by themselves."""

import asyncio
import hmac
import os
import sys
import time

import aiohttp
import orjson
import uvloop

URL, *SYMBOLS = sys.argv[1:]
KEY, SECRET = os.environ["LIVEBOT_API_KEY"], os.environ["LIVEBOT_API_SECRET"].encode()
busy = set()


def signed(method, **params):
    params |= {"apiKey": KEY, "quantity": "1", "timestamp": int(time.time() * 1000)}
    text = "&".join(f"{name}={value}" for name, value in sorted(params.items()))
    params["signature"] = hmac.digest(SECRET, text.encode(), "sha256").hex()
    return orjson.dumps({"id": 1, "method": method, "params": params}).decode()


async def answer(events, orders):
    async for message in events:
        event = orjson.loads(message.data)
        if event.get("e") == "kline" and event["k"]["x"] and event["s"] not in busy:
            busy.add(event["s"])
            entry = {"type": "LIMIT", "timeInForce": "GTC", "price": "99"}
            await orders.send_str(signed("order.place", symbol=event["s"], side="BUY", **entry))
        elif event.get("e") == "TRADE_LITE" and event["S"] == "BUY":
            stop = {"algoType": "CONDITIONAL", "type": "STOP_MARKET", "triggerPrice": "97", "reduceOnly": "true"}
            await orders.send_str(signed("algoOrder.place", symbol=event["s"], side="SELL", **stop))
        elif event.get("e") == "TRADE_LITE":
            busy.discard(event["s"])


async def main():
    async with aiohttp.ClientSession(URL) as session:
        reply = await session.post("/fapi/v1/listenKey", headers={"X-MBX-APIKEY": KEY})
        paths = ["/ws-fapi/v1", f"/private/ws?listenKey={(await reply.json())['listenKey']}"]
        paths.append("/market/ws/" + "/".join(f"{symbol.lower()}@kline_1m" for symbol in SYMBOLS))
        sockets = [await session.ws_connect(path) for path in paths]
        print('{"event":"ready"}', flush=True)
        await asyncio.gather(*(answer(events, sockets[0]) for events in sockets))


uvloop.run(main())
