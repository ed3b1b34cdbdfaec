"""A scripted HTTP server on loopback, which plays a chat provider or a coin feed."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web


def decide(*entries, reasoning="The chart says so."):
    return f"<reasoning>{reasoning}</reasoning>\n<decision>\n{json.dumps(entries)}\n</decision>"


def completion(text, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}}


def after(action, reply):
    """A model during whose thinking something happens."""

    async def think(request):
        if asyncio.iscoroutine(done := action()):
            await done
        return reply

    return think


class ScriptedServer:
    """Each POST takes the next step of `script`, waiting for one if need be. A GET answers with `pages[path]`.

    A step is a reply's text, a JSON document, a response, or an async function of the request that gives one of these.
    """

    def __init__(self):
        self.url = ""
        self.script = asyncio.Queue()
        self.pages = {}
        self.requests = []

    def say(self, *steps):
        for step in steps:
            self.script.put_nowait(step)

    @property
    def prompts(self):
        return [seen.body["messages"][-1]["content"] for seen in self.requests if seen.body]

    async def handle(self, request):
        body = await request.json() if request.method == "POST" else None
        self.requests.append(
            SimpleNamespace(path=request.path, query=request.query, headers=request.headers, body=body)
        )
        step = await self.script.get() if body else self.pages.get(request.path, web.Response(status=404))
        if inspect.iscoroutinefunction(step):
            step = await step(request)
        if isinstance(step, web.StreamResponse):
            return step
        return web.json_response(completion(step) if isinstance(step, str) else step)


@asynccontextmanager
async def scripted_server():
    server = ScriptedServer()
    app = web.Application(client_max_size=16 << 20)
    app.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield server
    finally:
        await runner.cleanup()
