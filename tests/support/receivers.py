"""Loopback stand-ins for a webhook, Telegram, Discord and Slack, each with the limits that its documentation gives."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict

from aiohttp import web

TELEGRAM_TOKEN = "123456:planted-telegram-token-AAHdqTcvCH1v"
URL_TOKEN = "planted-url-token-0123456789"


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def telegram_error(code, description, **more):
    return web.json_response({"ok": False, "error_code": code, "description": description, **more}, status=code)


class Receivers:
    """`got[service]` lists what was accepted. The services are webhook, telegram, discord, slack and heartbeat."""

    def __init__(self):
        self.got = defaultdict(list)
        self.calls = defaultdict(list)  # when each request came, accepted or not
        self.failures = defaultdict(list)  # statuses to answer with, first to last
        self.hung = set()
        self.answers = []  # to Telegram button presses
        self.conflict = False
        self.discord_bucket = (5, 2.0)
        self.too_early = 0  # requests that did not honour a wait
        self._limited_until = defaultdict(float)
        self._discord_window = (0.0, 0)
        self._updates = []
        self._update_ids = itertools.count(500)
        self._news = asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post(f"/hook/{URL_TOKEN}", self._webhook)
        app.router.add_get(f"/ping/{URL_TOKEN}", self._heartbeat)
        app.router.add_post("/api/webhooks/1/{token}", self._discord)
        app.router.add_post("/services/T0/B0/{token}", self._slack)
        app.router.add_post("/bot{token}/{method}", self._telegram)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def environment(self):
        return {
            "LIVEBOT_WEBHOOK_URL": f"{self.url}/hook/{URL_TOKEN}",
            "LIVEBOT_HEARTBEAT_URL": f"{self.url}/ping/{URL_TOKEN}",
            "LIVEBOT_DISCORD_URL": f"{self.url}/api/webhooks/1/{URL_TOKEN}",
            "LIVEBOT_SLACK_URL": f"{self.url}/services/T0/B0/{URL_TOKEN}",
            "LIVEBOT_TELEGRAM_TOKEN": TELEGRAM_TOKEN,
        }

    @property
    def config(self):
        """The `alerts` section that turns every channel on."""
        telegram = {"chat_ids": [7], "base_url": self.url}
        return {"webhook": True, "telegram": telegram, "discord": True, "slack": True, "heartbeat": True}

    def rate_limit(self, service, seconds):
        self._limited_until[service] = -seconds  # counted from the next request

    def type(self, text, chat=7, user=70, **more):
        self._add_update(message={"message_id": 1, "chat": {"id": chat}, "from": {"id": user}, "text": text, **more})

    def press(self, message, label, chat=7, user=70):
        (data,) = (b["callback_data"] for b in message["reply_markup"]["inline_keyboard"][0] if b["text"] == label)
        assert len(data.encode()) <= 64
        self._add_update(
            callback_query={"id": "9", "from": {"id": user}, "message": {"chat": {"id": chat}}, "data": data}
        )

    def _add_update(self, **content):
        self._updates.append({"update_id": next(self._update_ids), **content})
        self._news.set()

    async def _admit(self, service, request):
        """The seconds that the caller must still wait, if any."""
        now = time.monotonic()
        self.calls[service].append(now)
        if service in self.hung:
            await asyncio.Future()
        if self.failures[service]:
            refusal = web.HTTPInternalServerError(text=f"<p>Cannot POST {request.url}</p>")
            refusal.set_status(self.failures[service].pop(0))
            raise refusal
        if self._limited_until[service] < 0:
            self._limited_until[service] = now - self._limited_until[service]
        else:
            self.too_early += now < self._limited_until[service] - 0.01
        wait = self._limited_until[service] - now
        return round(wait, 3) if wait > 0.01 else 0

    async def _webhook(self, request):
        if wait := await self._admit("webhook", request):
            return web.Response(status=429, headers={"Retry-After": str(round(wait))})
        self.got["webhook"].append(await request.json())
        return web.Response(status=204)

    async def _heartbeat(self, request):
        await self._admit("heartbeat", request)
        self.got["heartbeat"].append(request.method)
        return web.Response(text="OK")

    async def _discord(self, request):
        if request.match_info["token"] != URL_TOKEN:
            return web.json_response({"message": "Invalid Webhook Token", "code": 50027}, status=401)
        wait, now = await self._admit("discord", request), time.monotonic()
        limit, period = self.discord_bucket
        reset, used = self._discord_window if now < self._discord_window[0] - 0.01 else (now + period, 0)
        if used >= limit:
            self.too_early += 1
            wait = reset - now
        if wait:
            body = {"message": "You are being rate limited.", "retry_after": wait, "global": False}
            return web.json_response(body, status=429)
        self._discord_window = (reset, used + 1)
        body = await request.json()
        if not 0 < utf16_length(body["content"]) <= 2000:
            return web.json_response({"message": "Invalid Form Body", "code": 50035}, status=400)
        self.got["discord"].append(body)
        headers = {"X-RateLimit-Remaining": str(limit - used - 1), "X-RateLimit-Reset-After": f"{reset - now:.3f}"}
        if request.query.get("wait") == "true":
            return web.json_response({"id": "1", **body}, headers=headers)
        return web.Response(status=204, headers=headers)

    async def _slack(self, request):
        if request.match_info["token"] != URL_TOKEN:
            return web.Response(text="invalid_token", status=403)
        if wait := await self._admit("slack", request):
            return web.Response(text="rate_limited", status=429, headers={"Retry-After": str(round(wait))})
        body = await request.json()
        if not all(0 < utf16_length(block["text"]["text"]) <= 3000 for block in body.get("blocks", [])):
            return web.Response(text="invalid_blocks", status=400)
        self.got["slack"].append(body)
        return web.Response(text="ok")

    async def _telegram(self, request):
        if request.match_info["token"] != TELEGRAM_TOKEN:
            return telegram_error(401, "Unauthorized")
        body = await request.json()
        match request.match_info["method"]:
            case "getMe":
                result = {"id": 123456, "is_bot": True, "first_name": "Dip", "username": "DipBot"}
            case "getUpdates":
                if self.conflict:
                    return telegram_error(409, "Conflict: terminated by other getUpdates request")
                result = await self._get_updates(body)
            case "answerCallbackQuery":
                self.answers.append(body["text"])
                result = True
            case "sendMessage":
                return await self._send_message(request, body)
            case _:
                return telegram_error(404, "Not Found")
        return web.json_response({"ok": True, "result": result})

    async def _get_updates(self, body):
        self._updates = [update for update in self._updates if update["update_id"] >= body.get("offset", 0)]
        if not self._updates:
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), body.get("timeout", 0))
        return self._updates[: body.get("limit", 100)]

    async def _send_message(self, request, body):
        if wait := round(await self._admit("telegram", request)):
            return telegram_error(429, f"Too Many Requests: retry after {wait}", parameters={"retry_after": wait})
        length = utf16_length(body["text"])
        if length > 4096:
            return telegram_error(400, "Bad Request: message is too long")
        if any(entity["offset"] + entity["length"] > length for entity in body.get("entities", [])):
            return telegram_error(400, "Bad Request: entity ends after the end of the text")
        self.got["telegram"].append(body)
        return web.json_response({"ok": True, "result": {"message_id": len(self.got["telegram"])}})
