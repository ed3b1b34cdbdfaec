from decimal import Decimal

import pytest
from pydantic import Field, create_model, field_validator

from livebot import InvalidConfig, ParamsValidationResult, PositiveDecimal, Strategy, TypedParameters, UnitFraction
from livebot.strategy.binding import bind
from livebot.strategy.declarations import describe


class Idle(Strategy):
    def on_bar(self, bar, ma, env):
        pass


def bound(params=None, **members):
    strategy = type("Sample", (Idle,), members)()
    bind(strategy, params or {})
    return strategy


def knob(kind, value, field=...):
    return bound(
        {"knob": value}, Params=create_model("Params", __base__=TypedParameters, knob=(kind, field))
    ).params.knob


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        (int, "1", 1),
        (int, 1.0, 1),
        (Decimal, 0.2, Decimal("0.2")),
        (PositiveDecimal, "0.2", Decimal("0.2")),
        (str, 3, "3"),
        (str, "a_b", "a_b"),
        (bool | None, None, None),
        (tuple[int, ...], [1, "2"], (1, 2)),
    ],
)
def test_a_value_converts_to_its_field(kind, given, read):
    assert repr(knob(kind, given)) == repr(read)


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        (int, 1.5),
        (int, True),
        (int | None, "1_000"),
        (float, "nan"),
        (float, float("inf")),
        (Decimal, "Infinity"),
        (PositiveDecimal, 0),
        (PositiveDecimal, True),
        (UnitFraction, 1),
        (bool, 1),
        (bool, "yes"),
        (str, {"a": 1}),
        (tuple, [[1]]),
        (list[int], [1]),
        (dict[str, int] | None, None),
        (set[int], [1]),
    ],
)
def test_a_refusal_names_the_field(kind, given):
    with pytest.raises(InvalidConfig, match=r"^strategy.params.knob: "):
        knob(kind, given)


def test_aliases_unknown_keys_missing_keys_and_rules_between_knobs():
    class Params(TypedParameters):
        low: int
        high: int = 5

        @field_validator("high")
        @classmethod
        def above_low(cls, high, info):
            if high <= info.data.get("low", 0):
                raise ValueError("must be above low")
            return high

    for params, message in [
        ({}, "strategy.params.low: Field required"),
        ({"low": 9}, "strategy.params.high: must be above low"),
        ({"low": 1, "hihg": 2}, "strategy.params.hihg: not a parameter of this strategy, which has: low, high"),
    ]:
        with pytest.raises(InvalidConfig, match=f"^{message}$"):
            bound(params, Params=Params)
    with pytest.raises(InvalidConfig, match="knob: a parameter cannot have an alias"):
        knob(int, 1, Field(alias="k"))
    with pytest.raises(ValueError, match="frozen"):
        bound({"low": 1}, Params=Params).params.low = 2


def test_without_a_model_they_are_a_read_only_mapping_over_the_defaults():
    strategy = type("Sample", (Idle,), {"params": {"a": 1, "b": 2}})()
    bind(strategy, {"b": 9})
    bind(strategy, {"c": [1]})
    assert strategy.params == {"a": 1, "b": 2, "c": (1,)}
    with pytest.raises(TypeError):
        strategy.params["a"] = 2


def test_a_raise_in_validate_config_is_a_refusal_and_a_failed_conversion_is_a_crash():
    def validate_config(self, params):
        if int(params["loops"]) > 5:
            raise ValueError("loops must be at most 5")

    with pytest.raises(InvalidConfig, match="loops must be at most 5"):
        bound({"loops": 6}, validate_config=validate_config)
    with pytest.raises(ValueError, match="invalid literal"):
        bound({"loops": "many"}, validate_config=validate_config)


@pytest.mark.parametrize("verdict", [ParamsValidationResult(False, "no periods"), {"ok": False, "error": "no periods"}])
def test_validate_params_can_refuse(verdict):
    with pytest.raises(InvalidConfig, match=r"strategy.params: no periods"):
        bound(validate_params=lambda self, parsed: verdict)


def test_hooks_that_could_never_run_are_refused():
    async def on_order_fill(self, order, env):
        pass

    with pytest.raises(InvalidConfig, match="on_order_fill is async"):
        bound(on_order_fill=on_order_fill)
    with pytest.raises(InvalidConfig, match=r"State must be a subclass of livebot.StrategyState"):
        bound(State=dict)
    with pytest.raises(InvalidConfig, match="has no on_bar"):
        bind(Strategy(), {})


def test_declarations_take_either_spelling_of_a_timeframe():
    info = describe(bound(required_timeframes={"240": 9}, required_series=["oi"], allowed_resolutions=["1D"]), "60")
    assert (info.required_timeframes, info.required_series) == ({"4h": 9}, {"1h": ("oi",)})
    assert info.allowed_resolutions == ("1d",)


@pytest.mark.parametrize(
    "declared",
    [
        {"required_series": ["open_interest"]},
        {"required_series": "oi"},
        {"required_timeframes": {"7m": 1}},
        {"required_timeframes": ["4h"]},
        {"warmup_bars": "many"},
        {"warmup_bars": lambda self: 5},
    ],
)
def test_a_wrong_declaration_is_refused(declared):
    (member,) = declared
    with pytest.raises(InvalidConfig, match=f"Sample: {member} is .* write it like {member} = "):
        describe(bound(**declared), "1m")


@pytest.mark.parametrize(
    ("hook", "problem"),
    [(lambda self, order: None, r"takes \(self, order, env\)"), (lambda self, order, env: (yield), "has a yield")],
)
def test_a_hook_that_could_never_run_is_refused_before_its_first_call(hook, problem):
    with pytest.raises(InvalidConfig, match=f"Sample.on_order_rejected .*{problem}"):
        bound(on_order_rejected=hook)
