import pytest

from livebot.config.file import read_document
from livebot.config.overrides import parse_grid
from livebot.errors import UserError


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(
            (text, "1e-15 to 1e15")
            for text in ("1e40:2e40:1e39", "0:1:1e999999999", "0:0:1e-999999999", "-1e16:0:1e15")
        ),
        *((text, "upwards") for text in ("1:2:0", "1:2:-1", "1:2:nan", "1:inf:1", "snan:1:1", "2:1:1")),
        *((text, "not a finite number") for text in ("1,NaN", "-Infinity", "2,1e999")),
        ("0:1e15:1e-15", "over 100,000 values"),
        (f"1,{10**40}", "64 bits"),
        ("\udcff", "half of a character"),
        *(pytest.param("[" * depth + "]" * depth, "32 levels", id=f"depth {depth}") for depth in (40, 50_000)),
    ],
)
def test_senseless_values_to_sweep_are_refused(values, message):
    with pytest.raises(UserError, match=f"--param a: .*{message}"):
        parse_grid([f"a={values}"])


def test_a_range_reaches_its_limits():
    grid = parse_grid(["a=-1e15:1e15:1e15", "b=0:2e-15:1e-15"])
    assert grid == {"a": [-(10**15), 0, 10**15], "b": [0, 1e-15, 2e-15]}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        *(pytest.param("[" * depth + "]" * depth, "32 levels", id=f"depth {depth}") for depth in (32, 400_000)),
        (str(10**40), "64 bits"),
        ('"\\ud83d"', "half of a character"),
    ],
)
def test_a_config_holds_only_what_can_be_saved(tmp_path, value, message):
    (tmp_path / "bot.json").write_text(f'{{"params": {value}}}')
    with pytest.raises(UserError, match=message):
        read_document(tmp_path / "bot.json")
