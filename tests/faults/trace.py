"""Prints one seed step by step: what the strategy asked, what the bot sent and heard, and what the venue did."""

import asyncio

import structlog


def _say(who, *words):
    print(f"{asyncio.get_running_loop().time():9.4f} {who:8}", *words)


def _short(client_id):
    return client_id[14:] or "-"


def _request(request):
    return f"{_short(request.client_id)} {request.kind} {request.side} {request.quantity} @ {request.price}"


def _log(_, __, line):
    _say("bot", line.pop("event"), *(line.values()))
    raise structlog.DropEvent


def follow(scenario):
    bot, sim = scenario.bot, scenario.sim
    structlog.configure(processors=[structlog.processors.format_exc_info, _log], wrapper_class=structlog.BoundLogger)
    print(scenario.directions, "hedge" if sim.market().hedge else "one-way", scenario.troubles, bot.settings)
    print(scenario.chaos, sim.quirks, scenario.surprises.drawn, scenario.habits, sep="\n")

    def on_venue(event):
        order, fill = event.order, event.fill
        terms = f"{fill.quantity} @ {fill.price}" if fill else f"{order.quantity} @ {order.trigger or order.price}"
        position = f"position {sim.position(order.symbol, 'long')}/{sim.position(order.symbol, 'short')}"
        _say("venue", order.symbol, event.kind, _short(order.client_id), order.side, terms, order.ended_by, position)

    def wrap_port(port):
        port = watch(port)
        send = port._send

        async def traced(action, request, **options):
            _say("send", action, _request(request))
            outcome = await send(action, request, **options)
            report = getattr(outcome, "report", None)
            _say("reply", action, _short(request.client_id), report.status if report else outcome)
            return outcome

        port._send = traced
        return port

    def note_reply(call, reply):
        _say("strategy", call.runner, call.event, getattr(reply, "commands", reply))
        noted(call, reply)

    def announced(name, action):
        return lambda: (_say(name.upper()), action())

    def note_prices():
        _say("price", *(sim.price(symbol) for symbol in scenario.symbols), f"result {scenario.truth.result:.2f}")
        noted_prices()

    noted_prices, scenario.truth.note_prices = scenario.truth.note_prices, note_prices
    sim.observe(on_venue)
    watch, bot.wrap_port = bot.wrap_port, wrap_port
    noted, scenario.safety.note_reply = scenario.safety.note_reply, note_reply
    scenario.safety.fail = lambda message: (_say("FAILED", message), scenario.safety.violations.append(message))
    for name in ("kill", "launch"):
        setattr(bot, name, announced(name, getattr(bot, name)))
    for name in scenario.surprises.drawn:
        action = getattr(scenario.surprises, name)
        setattr(scenario.surprises, name, lambda name=name, action=action: announced(name, action)()[1])
    for name in (*scenario.troubles, "calm_down"):
        action = getattr(scenario, f"_{name}")
        setattr(scenario, f"_{name}", lambda name=name, action=action: announced(name, action)()[1])
