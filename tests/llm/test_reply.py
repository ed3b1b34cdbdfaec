import contextlib
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livebot.llm.proposals.reply import MAX_REPLY_CHARS, InvalidReply, read_entries, read_reasoning
from livebot.llm.proposals.screening import screen
from tests.support.chat import decide
from tests.support.llm import BTC, ETH, SOL, opening

CLOSE = {"symbol": "ETHUSDT", "action": "close_long"}
ONE = json.dumps(CLOSE)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def widen(text):
    return text.translate(str.maketrans("[]{}:, ", "\u3010\u3011\uff5b\uff5d\uff1a\uff0c\u3000"))


def judged(*entries):
    proposals = screen(read_entries(decide(*entries), "stop"), [BTC, SOL, "ETHFI/USDT:USDT"], {ETH: {"long"}})
    return [(each.symbol, each.rejection.why if each.rejection else each.action) for each in proposals]


@pytest.mark.parametrize(
    "text",
    [
        ONE,
        f"```JSON\r\n[{ONE},]\r\n```",
        f'<DECISION>{{"decisions": [{ONE}], "mood": "calm"}}</DECISION>',
        f"<decision>{widen(f'[{ONE}]')}</decision>",
        f"<decision>[{ONE}]</decision> To repeat: <decision>\n{ONE}\n</decision>",
        f'RSI is in [30, 70) and the range {{1..2}} [see "a"], as {{"rsi": [41]}} shows: [{ONE}] :-] []',
        f'<reasoning>I could say <decision>{{"action": "wait"}}</decision></reasoning>[{ONE}]',
        f'A draft, with no opening tag: {{"action": "wait"}} [ </think> [{ONE}]',
        f'<thinking>{{"action": "wait"}}</thinking><deci\u200bsion>[{ONE}]</decision> Unlike {{"action": "wait"}}',
    ],
)
def test_the_decision_is_found(text):
    assert read_entries(text, "stop") == [CLOSE]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "no_decision"),
        (f"<reasoning>[{ONE}]</reasoning>", "no_decision"),
        (f"[{ONE}] <think>or else", "truncated"),
        (f"<reasoning>So: <decision>[{ONE}]</decision>", "truncated"),
        (f"<decision>[{ONE}]", "truncated"),
        (f"<decision>[{ONE}]</decision> No, rather <decision>", "truncated"),
        (f"<decision>[{ONE}</decision>", "truncated"),
        (f"[{ONE},", "truncated"),
        (f"[ // the best\n{ONE},", "truncated"),
        (f"{{decisions: [{ONE}]", "truncated"),
        (f"[{ONE}] No, rather [", "truncated"),
        (f"[1, {ONE}, ", "malformed"),
        (f"[{ONE}]</decision>", "malformed"),
        (f"<decision>[{ONE}] or maybe not</decision>", "malformed"),
        (f"<decision>[{ONE} {ONE}]</decision>", "malformed"),
        (f"[{ONE}] or {{'action': 'wait'}}", "malformed"),
        ('<decision>{"action": "open_long", "stop_loss": 1 000}</decision>', "malformed"),
        ('<decision>{"action": "open_long", "stop_loss": 100*0.98}</decision>', "malformed"),
        (f'{{"example": [{ONE}]}}', "malformed"),
        ("<decision></decision>", "malformed"),
        (f'{ONE} or {{"action": "wait"}}', "ambiguous"),
        (f"[{ONE}]\nOn second thought:\n```\n[]\n```", "ambiguous"),
        ('{"action": "wait", "\\u0061ction": "close_long"}', "ambiguous"),
        (f'{{"action": "wait", "decisions": [{ONE}]}}', "ambiguous"),
    ],
)
def test_a_doubtful_reply_is_refused(text, why):
    with pytest.raises(InvalidReply, match=f"^{why}:"):
        read_entries(text, "stop")


@pytest.mark.parametrize("finish_reason", ["length", "content_filter", "refusal", "tool_calls", "none"])
def test_only_a_finished_reply_counts(finish_reason):
    with pytest.raises(InvalidReply, match=r"^truncated"):
        read_entries(decide(CLOSE), finish_reason)


def test_a_curly_string_may_hold_straight_quotes():
    text = '{\u201caction\u201d: \u201cwait\u201d, \u201creasoning\u201d: \u201ca "trap", \\"so\\"\u201d}'
    assert read_entries(text, "stop") == [{"action": "wait", "reasoning": 'a "trap", "so"'}]


@pytest.mark.parametrize(
    "text",
    [decide(CLOSE, reasoning=" Weak [1]. "), f"<think>Hm</think>Weak [1].\n```json\n{ONE}```", f"Weak [1]. {ONE}"],
)
def test_the_reasoning_is_kept_for_the_log(text):
    assert read_reasoning(text) == "Weak [1]."


@pytest.mark.parametrize(
    "field",
    [
        *({"leverage": value} for value in (0, -2, 2.5, True, "3x", None)),
        *({"stop_loss": value} for value in (float("nan"), float("inf"), 1e300, "1e2", "9_8", "\uff19\uff18", [98])),
        {"position_size_usd": "1,000"},
        {"confidence": 101},
    ],
)
def test_a_bad_field_spoils_its_own_entry_only(field):
    assert judged(opening(**field), CLOSE) == [(ETH, "close_long"), (SOL, "bad_field")]


def test_an_absurd_exponent_spoils_its_own_entry_only():
    text = decide(opening(stop_loss=12345), CLOSE).replace("12345", "1e" + "9" * 30)
    close, entry = screen(read_entries(text, "stop"), [SOL], {ETH: {"long"}})
    assert (close.closes, entry.rejection.why) == ("long", "bad_field")


@pytest.mark.parametrize("name", ["eth", " ETH/USDT ", "ETH-USDT", "eth_usdt", "ETH/USDT:USDT"])
def test_a_symbol_goes_by_its_exact_base(name):
    assert judged(CLOSE | {"symbol": name}) == [(ETH, "close_long")]


@pytest.mark.parametrize("name", ["ET", "ETHF", "ETHUSDC", "ETH/BTC", ""])
def test_a_near_name_is_no_symbol(name):
    assert judged(opening(name)) == [(name, "unknown_symbol")]


def test_a_name_that_fits_two_markets_means_neither():
    [proposal] = screen([opening("BTC")], [BTC, "BTC/USDC:USDC"], {})
    assert proposal.rejection.why == "unknown_symbol"


@pytest.mark.parametrize(
    ("entries", "results"),
    [
        ([opening("SOL"), opening("SOLUSDT", leverage="3", note="again")], ["open_long"]),
        ([opening(), opening(leverage=4)], ["conflict"]),
        ([opening(), opening(stop_loss=None)], ["conflict"]),
        ([opening(), {"symbol": "SOL", "action": "wait"}], ["conflict"]),
        ([CLOSE, CLOSE | {"action": "hold"}], ["conflict"]),
        ([CLOSE, opening("ETH")], ["conflict"]),
        ([opening("ETH", "open_short"), CLOSE], ["close_long", "open_short"]),
        ([CLOSE | {"action": "move_stop"}, CLOSE], ["close_long", "unknown_action"]),
    ],
)
def test_repeats_of_a_symbol(entries, results):
    assert [result for _, result in judged(*entries)] == results


PIECES = [
    *'[]{}",:\\ \n\u201c\u201d\uff3b\uff5d\u200b',
    '"action"',
    '"decisions"',
    '"\\ud800"',
    "1e9",
    "NaN",
    "```",
    ONE,
]
PIECES += [f"<{slash}{tag}>" for tag in ("think", "reasoning", "decision") for slash in ("", "/")]
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["ETH", "SOL", "9", "\ud800", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_any_text_is_read_or_refused(text):
    assert len(read_reasoning(text)) <= len(text)
    with contextlib.suppress(InvalidReply):
        assert not any(proposal.terms for proposal in screen(read_entries(text, "stop"), [SOL], {ETH: {"long"}}))


@seeded
@given(st.lists(values | st.builds(lambda key, value: opening() | {key: value}, st.sampled_from([*opening()]), values)))
def test_no_bad_entry_blocks_a_close(others):
    others = [other for other in others if not (isinstance(other, dict) and other.get("symbol") == "ETH")]
    proposals = screen(read_entries(decide(*others, CLOSE), "stop"), [SOL], {ETH: {"long"}})
    assert (proposals[0].symbol, proposals[0].closes) == (ETH, "long")
    msgspec.json.encode(proposals)


@seeded
@given(st.text(st.characters(exclude_categories=["Cs", "Cf"], exclude_characters="<")), st.booleans())
def test_strings_are_never_repaired(words, tagged):
    code = json.dumps([CLOSE | {"reasoning": words + widen(",]}")}], ensure_ascii=False)
    assert read_entries(f"<decision>{code}</decision>" if tagged else code, "stop") == json.loads(code)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("frame", ["<reasoning>Up.</reasoning><decision>%s</decision>", "Up. %s", '{"decisions": %s}'])
def test_a_reply_that_is_cut_anywhere_gives_no_decision(frame, indent):
    text = frame % json.dumps([opening(), CLOSE], indent=indent)
    assert len(read_entries(text, "stop")) == 2
    for length in range(len(text)):
        with pytest.raises(InvalidReply):
            read_entries(text[:length], "stop")


@pytest.mark.parametrize(
    "piece",
    ["[", "[ ", " ", "{a", '{"a":1}', '{"', '"\\', "\u201c", "<think>", "<reasoning>", "[" + " " * 999, "9", "`"],
)
@pytest.mark.parametrize("frame", ["%s", "<decision>[%s</decision>"])
def test_a_long_repetition_ends_without_hanging(piece, frame):
    # At this length a reader that rescans would run into the suite's timeout.
    text = frame % (piece * (150_000 // len(piece)))
    read_reasoning(text)
    with pytest.raises(InvalidReply):
        read_entries(text, "stop")


def test_an_oversized_reply_is_refused():
    with pytest.raises(InvalidReply, match="over 400,000 characters"):
        read_entries(ONE + " " * MAX_REPLY_CHARS, "stop")
