import asyncio
import json

import pytest
from aiohttp import web

from ports.chat.client import ChatClient, ChatFailed
from ports.chat.dialects import Answer, ChatSettings, write_question
from tests.support.chat import completion, scripted_server

KEY = "sk-0123456789abcdef"


@pytest.fixture
def ask(server, session):
    def ask(provider="custom", first_wait=0.001, **settings):
        chat = ChatSettings(provider, "some-model", f"{server.url}/v1/", **settings)
        return ChatClient(session, chat, KEY, first_wait).ask("the rules", "the market")

    return ask


@pytest.mark.parametrize(
    ("provider", "url"),
    [
        ("claude", "https://api.anthropic.com/v1/messages"),
        ("deepseek", "https://api.deepseek.com/chat/completions"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("grok", "https://api.x.ai/v1/chat/completions"),
        ("kimi", "https://api.moonshot.ai/v1/chat/completions"),
        ("openai", "https://api.openai.com/v1/chat/completions"),
        ("qwen", "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions"),
    ],
)
def test_each_provider_has_its_address(provider, url):
    assert write_question(ChatSettings(provider, "m"), KEY, "", "").url == url


@pytest.mark.parametrize("base", ["http://h/v1?api-version=2", "http://h/v1/chat/completions?api-version=2"])
def test_a_base_url_may_hold_the_whole_path_and_a_query(base):
    question = write_question(ChatSettings("custom", "m", base), None, "", "")
    assert (question.url, question.headers) == ("http://h/v1/chat/completions?api-version=2", {})


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        *((name, {}) for name in ("deepseek", "gemini", "grok", "openai")),
        ("kimi", {"max_tokens": 32_000}),
        ("custom", {"max_tokens": 8192}),
        ("qwen", {"enable_thinking": False}),
    ],
)
async def test_a_request_holds_only_what_the_provider_takes(ask, server, provider, fields):
    server.say(completion("Hello", reasoning_content="Hm"))
    assert await ask(provider) == Answer("Hello", "stop", "Hm", 900, 100)
    [seen] = server.requests
    messages = [{"role": "system", "content": "the rules"}, {"role": "user", "content": "the market"}]
    assert (seen.path, seen.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert seen.body == {"model": "some-model", "messages": messages, **fields}


async def test_settings_add_and_remove_fields(ask, server):
    server.say("Hello")
    await ask("qwen", temperature=0, extra_body={"enable_thinking": None, "top_p": 0.5})
    assert server.requests[0].body.keys() == {"model", "messages", "temperature", "top_p"}


@pytest.mark.parametrize(("stop_reason", "finish"), [("end_turn", "stop"), ("max_tokens", "length"), ("refusal",) * 2])
async def test_claude_speaks_its_own_dialect(ask, server, stop_reason, finish):
    blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 7}
    server.say(web.Response(status=529), {"content": blocks, "stop_reason": stop_reason, "usage": usage})
    assert await ask("claude") == Answer("Hello", finish, "Hm", 25, 7)
    seen = server.requests[-1]
    assert (seen.path, seen.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert seen.headers["anthropic-version"] == "2023-06-01"
    assert "Authorization" not in seen.headers
    assert seen.body == {
        "model": "some-model",
        "max_tokens": 32_000,
        "system": "the rules",
        "messages": [{"role": "user", "content": "the market"}],
    }


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (completion(None, refusal="No."), Answer("No.", "refusal", "", 900, 100)),
        (completion("", reasoning_content="[]"), Answer("", "stop", "[]", 900, 100)),
        (completion("Hi", finish_reason=None), Answer("Hi", "none", "", 900, 100)),
        ({"choices": [{"message": {"role": "assistant"}, "finish_reason": "length"}]}, Answer("", "length")),
        ({"choices": [], "usage": {"prompt_tokens": 9, "total_tokens": 50}}, Answer("", "none", "", 9, 41)),
    ],
)
async def test_an_answer_without_a_finished_reply_says_so(ask, server, reply, answer):
    server.say(reply)
    assert await ask() == answer


async def hang_up(request):
    request.transport.abort()
    return web.Response()


@pytest.mark.parametrize("status", [408, 429, 500, 503])
async def test_passing_faults_are_retried(ask, server, status):
    server.say(web.Response(status=status), hang_up, "Hello")
    assert (await ask()).text == "Hello"


async def test_attempts_are_bounded(ask, server):
    server.say(*(web.Response(text="<html>Gateway</html>") for _ in range(9)))
    with pytest.raises(ChatFailed, match="not a chat reply: <html>"):
        await ask()
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (400, '[{"error": {"message": "too long"}}]', "too long"),
        (401, f"{'x' * 390} {KEY}", "LIVEBOT_LLM_KEY"),
        (402, "", "no balance"),
        (429, '{"error": {"code": "insufficient_quota"}}', "insufficient_quota"),
        (429, '{"error": {"type": "exceeded_current_quota_error"}}', "exceeded_current_quota"),
    ],
)
async def test_final_faults_are_not_retried_and_never_quote_the_key(ask, server, status, body, message):
    server.say(web.Response(status=status, text=body), "Hello")
    with pytest.raises(ChatFailed, match=message) as failure:
        await ask()
    assert len(server.requests) == 1
    assert KEY[:6] not in str(failure.value)


def rate_limits(seconds):
    yield web.Response(status=429, headers={"Retry-After": f"{seconds}"})
    yield web.json_response([{"error": {"details": [{"retryDelay": f"{seconds}s"}]}}], status=429)
    yield web.Response(status=503, headers={"Retry-After": f"Fri, 01 Jan {2500 if seconds else 2010} 00:00:00 GMT"})


async def test_the_providers_wait_replaces_the_back_off(ask, server):
    server.say(*rate_limits(0), "Hello")
    assert (await ask(first_wait=1000, attempts=4)).text == "Hello"


async def test_a_wait_that_outlasts_the_deadline_ends_the_question_at_once(ask, server):
    for response in rate_limits(600):
        server.say(response)
        with pytest.raises(ChatFailed, match="HTTP"):
            await ask()
    assert len(server.requests) == 3


@pytest.mark.parametrize("blank_lines", [3, 10_000])
async def test_blank_lines_before_the_body_do_not_stretch_the_deadline(ask, server, blank_lines):
    async def drip(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(blank_lines):
            await response.write(b"\n")
            await asyncio.sleep(0.01)
        await response.write(json.dumps(completion("Hello")).encode())
        return response

    server.say(drip)
    if blank_lines == 3:
        assert (await ask()).text == "Hello"
    else:
        with pytest.raises(ChatFailed, match=r"No answer within 0\.2 s"):
            await ask(timeout_seconds=0.2)


async def test_the_key_does_not_follow_a_redirect(ask, server):
    async with scripted_server() as other:
        server.say(web.Response(status=307, headers={"Location": other.url}))
        with pytest.raises(ChatFailed, match="HTTP 307"):
            await ask("claude")
        assert other.requests == []


async def test_an_endless_answer_is_cut_off(ask, server):
    server.say(web.Response(body=b" " * (5 << 20)))
    with pytest.raises(ChatFailed, match="over 4 MiB"):
        await ask()


@pytest.mark.parametrize(("provider", "name"), [("openai", "max_completion_tokens"), ("deepseek", "max_tokens")])
def test_an_output_limit_goes_by_the_providers_name_for_it(provider, name):
    assert write_question(ChatSettings(provider, "m", max_output_tokens=500), KEY, "", "").body[name] == 500


def must_think():
    message = "The value of the enable_thinking parameter is restricted to True."
    return web.json_response({"error": {"message": message}}, status=400)


async def test_a_model_that_must_think_is_let_think_from_then_on(server, session):
    chat = ChatClient(session, ChatSettings("qwen", "m", server.url, attempts=1), KEY)
    server.say(must_think(), "One", "Two", must_think())
    assert [(await chat.ask("", "")).text for _ in range(2)] == ["One", "Two"]
    with pytest.raises(ChatFailed, match="restricted to True"):
        await chat.ask("", "")
    assert ["enable_thinking" in seen.body for seen in server.requests] == [True, False, False, False]


async def test_a_field_that_the_user_set_is_never_dropped(ask, server):
    server.say(must_think(), "Hello")
    with pytest.raises(ChatFailed, match="restricted to True"):
        await ask("qwen", extra_body={"enable_thinking": False})


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        (completion([{"type": "text", "text": "Hel"}, {"type": "image_url"}, "lo"]), ("Hello", "stop", "")),
        (
            completion([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"text": "Hi"}]),
            ("Hi", "stop", "Hm"),
        ),
        (completion([{"type": "reasoning", "text": "[]"}]), ("", "stop", "[]")),
        (completion([{"type": "text", "text": "[]"}, {"type": "refusal", "refusal": "No."}]), ("No.", "refusal", "")),
        (completion("Hi", "end_turn", reasoning="Hm"), ("Hi", "stop", "Hm")),
        (completion("Hi", "MAX_TOKENS"), ("Hi", "length", "")),
    ],
)
async def test_a_reply_is_read_in_each_of_its_forms(ask, server, reply, read):
    server.say(reply)
    assert await ask() == Answer(*read, 900, 100)


@pytest.mark.parametrize("count", [None, -5000, 10**30, "many", [1]])
async def test_a_senseless_token_count_is_no_count(ask, server, count):
    server.say(completion("Hi") | {"usage": dict.fromkeys(("prompt_tokens", "completion_tokens"), count)})
    assert await ask() == Answer("Hi", "stop")


async def test_an_error_under_status_200_keeps_its_words(ask, server):
    server.say({"choices": [], "error": {"message": "Upstream is down"}})
    with pytest.raises(ChatFailed, match="Upstream is down"):
        await ask(attempts=1)


async def test_endless_nesting_is_a_failed_attempt(ask, server):
    server.say(web.Response(text='{"usage":' + "[" * 200_000), "Hello")
    assert (await ask()).text == "Hello"


@pytest.mark.parametrize("wait", ["-1", "NaN", "inf", "soon", f"Fri, 01 Jan {10**20} 00:00:00 GMT"])
async def test_a_senseless_wait_is_ignored(ask, server, wait):
    server.say(web.Response(status=429, headers={"Retry-After": wait}), "Hello")
    assert (await ask()).text == "Hello"
