"""Ways to corrupt a bar, an event or a reply."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import orjson

from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import Candle
from livebot.simulator.wire.messages import Reply, dumps

Flaw = float | Literal["high_under_low", "tomorrow"] | Callable[[Candle], Candle]  # a number is the close
Edit = Callable[[Any], object]  # takes parsed JSON; returns other JSON, raw text, or None after changing it in place
Alteration = Callable[[Reply], Reply]

_PROXY_PAGE = "<html><head><title>403 Forbidden</title></head><body><h1>Request blocked</h1></body></html>"


def flawed(candle: Candle, flaw: Flaw) -> Candle:
    """The range stretches to take in a wrong close, so that a positive one makes a bar that could be true."""
    time, first, high, low, last, volume = candle
    if callable(flaw):
        return flaw(candle)
    if flaw == "tomorrow":
        return (time + DAY, first, high, low, last, volume)
    if flaw == "high_under_low":
        return (time, first, low * 0.99, high * 1.01, last, volume)
    return (time, first, max(high, flaw), min(low, flaw), flaw, volume)


def edited(text: str, edit: Edit) -> str:
    value = orjson.loads(text)
    result = edit(value)
    return result if isinstance(result, str) else dumps(value if result is None else result)


def misdated(value: Any, now: int, shift: int) -> Any:
    """Move every timestamp in an event. A number within a day of `now` is taken for one."""
    if isinstance(value, dict):
        return {name: misdated(item, now, shift) for name, item in value.items()}
    if isinstance(value, list):
        return [misdated(item, now, shift) for item in value]
    if isinstance(value, int | str) and str(value).isdecimal() and abs(int(value) - now) <= DAY:
        return type(value)(int(value) + shift)
    return value


def replaced_by(status: int, body: object, headers: Mapping[str, str] | None) -> Alteration:
    return lambda _: Reply(status, dict(headers or {}), body if isinstance(body, str) else dumps(body))


def proxy_page(retry_after: int = 86_400) -> Alteration:
    return replaced_by(403, _PROXY_PAGE, {"Content-Type": "text/html", "Retry-After": str(retry_after)})


def misshapen(filler: object) -> Alteration:
    """Put `filler` where the reply's result, or the list in it, should be."""

    def edit(value: Any) -> str:
        if isinstance(value, dict) and "data" in value:
            return dumps(value | {"data": filler})
        if not isinstance(value, dict) or "result" not in value:
            return dumps(filler)
        listed = isinstance(value["result"], dict) and "list" in value["result"]
        return dumps(value | {"result": value["result"] | {"list": filler} if listed else filler})

    return lambda reply: reply._replace(text=edited(reply.text, edit)) if reply.status == 200 else reply
