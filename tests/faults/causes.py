"""Checks that the bot acts on true causes, and on every one of them. Each is judged on the venue's own record."""

from collections import Counter
from math import inf

from livebot.book.commands import ClosePosition
from livebot.strategy.calls import Failure, OrderFilled

_PRICE_SLACK = 0.001  # a tick, and slippage
_LOSS_SLACK = 0.1
_STALE_BARS = 2  # a price from before the entry may still have been the bot's latest


class Causes:
    def __init__(self, sim, truth, loss_pct, fail):
        self._sim, self._truth, self._loss_pct, self._fail = sim, truth, loss_pct, fail
        self._misdeeds, self._failures = Counter(), Counter()  # by runner
        self._failed_fills = set()
        self._asked_to_close = set()
        self.groups, self._refused = [], set()  # of runners' names and position ids
        self._lost_stops = set()  # the symbols on which the venue has refused or ended a stop
        sim.observe(self._on_event)

    def note_misdeed(self, runner):
        """Strategy code is about to raise or hang."""
        self._misdeeds[runner] += 1

    def note_refused_stop(self, symbol):
        self._lost_stops.add(self._sim.market(symbol).symbol)

    def _on_event(self, event):
        if event.kind == "ended" and event.order.role == "stop" and event.order.ended_by != "client":
            self._lost_stops.add(event.order.symbol)

    def note_reply(self, call, reply):
        runner = call.runner
        for closed in call.bars:
            low, high = self._truth.range_since(runner.rpartition("/")[0], closed.bar.time - 1)
            if not low * (1 - _PRICE_SLACK) <= closed.bar.close <= high * (1 + _PRICE_SLACK):
                self._fail(f"cause: {runner} was given a close of {closed.bar.close}, in a market of {low} to {high}")
        if not isinstance(reply, Failure):
            self._asked_to_close |= {(runner, c.position_id) for c in reply.commands if isinstance(c, ClosePosition)}
            return
        self._failures[runner] += 1
        if isinstance(call.event, OrderFilled):
            self._failed_fills.add((runner, call.event.order.position_id))
        if self._failures[runner] > self._misdeeds[runner]:
            self._fail(f"cause: a call of {runner} failed through no fault of its own: {reply.message}")

    def watch(self, state):
        end, halt, reject = state.end, state.halt, state.reject

        def judged_end(position, how):
            if not position.ending and not self._may_close(state, position, how):
                self._fail(
                    f"cause: {position.id} of {state.ledger.name} is closed for nothing ({how.reason}){self._loss()}"
                )
            end(position, how)

        def judged_halt(reason):
            if reason != state.ledger.halt and not self._may_halt(state, reason):
                self._fail(f"cause: {state.ledger.name} is halted for nothing ({reason}){self._loss()}")
            halt(reason)

        def noted_reject(desired, *arguments, **options):
            self._refused.add((state.ledger.name, desired.position_id))
            reject(desired, *arguments, **options)

        state.end, state.halt, state.reject = judged_end, judged_halt, noted_reject

    def _may_close(self, state, position, how):
        key = (state.ledger.name, position.id)
        if how.as_stop:
            return self._was_reached(state, position, state.stop_of(position), from_above=position.side == "long")
        match how.reason:
            case "take_profit":
                return self._was_reached(state, position, position.take_profit, from_above=position.side == "short")
            case "daily_loss_limit":
                return self._loss_was_reached()
            case "group_unwound":
                return any(key in group and group & self._refused for group in self.groups)
            case "unprotected":
                return key in self._failed_fills or self._lacks_stop(state.ledger)
        return key in self._asked_to_close

    def _may_halt(self, state, reason):
        if "daily loss" in reason:
            return self._loss_was_reached()
        if "strategy failed" in reason:
            return self._failures[state.ledger.name] >= 3
        return "take a stop" in reason and self._lacks_stop(state.ledger)

    def _was_reached(self, state, position, level, *, from_above):
        low, high = self._truth.range_since(state.ledger.symbol, position.entry_time - _STALE_BARS * state.bar_ms)
        return low <= level.price * (1 + _PRICE_SLACK) if from_above else high >= level.price * (1 - _PRICE_SLACK)

    def _lacks_stop(self, ledger):
        symbol = self._sim.market(ledger.symbol).symbol
        sides = {held.side for held in ledger.own_positions()}
        booked = sum(held.quantity for held in ledger.own_positions())
        return symbol in self._lost_stops and sum(self._cover(symbol, side) for side in sides) < booked

    def _cover(self, symbol, side):
        stops = [stop for stop in self._sim.stops(symbol) if stop.origin == "client"]
        return sum(stop.remaining for stop in stops if (stop.side == "sell") == (side == "long"))

    def _loss_was_reached(self):
        if self._loss_pct is None:
            return False
        return -self._truth.worst_result >= min(self._truth.bases) * self._loss_pct / 100 * (1 - _LOSS_SLACK)

    def _loss(self):
        limit = self._loss_pct and min(self._truth.bases) * self._loss_pct / 100
        return f", with a worst result of {self._truth.worst_result:.2f} and a limit of {limit:.2f}" if limit else ""

    def first_difference(self, runners):
        """What has yet to hold once the faults are over."""
        truth = self._truth
        for (symbol, side), own in truth.own.items():
            if (cover := self._cover(symbol, side)) < own:
                return f"ownership: {own} {side} of {symbol} is the bot's own, and its stops cover {cover}"
        limit = max(truth.bases) * (self._loss_pct or inf) / 100
        has_stopped = not any(truth.own.values()) and all(runner._ledger.halt for runner in runners)
        if -truth.result > limit * (1 + _LOSS_SLACK) and not has_stopped:
            return f"limit: the day's result is {truth.result:.2f}, and the bot is not flat and halted"
        return None
