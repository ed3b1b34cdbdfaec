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
        *((name, {"max_tokens": 8192}) for name in ("deepseek", "gemini", "grok", "kimi", "custom")),
        ("openai", {"max_completion_tokens": 8192}),
        ("qwen", {"max_tokens": 8192, "enable_thinking": False}),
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
    assert server.requests[0].body.keys() == {"model", "messages", "max_tokens", "temperature", "top_p"}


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
        "max_tokens": 8192,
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
