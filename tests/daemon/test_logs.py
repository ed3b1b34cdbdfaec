import json
import os
import pty
import subprocess
import sys

import pytest

from livebot.redaction import conceal, redact

SCRIPT = """
import logging, threading, warnings
from livebot.logs import configure_logging, log_crash
from livebot.redaction import conceal
import structlog

configure_logging(verbose=True)
conceal("planted-secret")
log = structlog.get_logger()
log.debug("own", nested={"list": ["planted-secret"]}, signature="planted-signature", odd="\\ud800\\x1b[2J")
logging.getLogger("library").debug("GET /order?signature=%s", "planted-signature")
warnings.warn("planted-secret")
thread = threading.Thread(target=lambda: {}["planted-secret"])
thread.start()
thread.join()
try:
    raise OSError("https://api.example/bot123:planted-token/sendMessage")
except OSError:
    log_crash()
"""


@pytest.mark.parametrize(
    "text",
    [
        "POST /fapi/v1/order?symbol=BTCUSDT&signature=PLANTED&x=1",
        '{"apiKey":"PLANTED","signature": "PLANTED"}',
        json.dumps(json.dumps({"listenKey": "PLANTED"})),
        "{'X-MBX-APIKEY': 'PLANTED'} [('X-BAPI-SIGN', 'PLANTED')]",
        "Authorization: Bearer PLANTED",
        "https://api.telegram.org/bot12345:PLANTED-x_y/sendMessage",
        "http://user:PLANTED@proxy:8080",
        "wss://host/private/ws/" + "PLANTED1" * 8,
        "http://127.0.0.1:8080/#token=PLANTED",
    ],
)
def test_what_looks_like_a_credential_is_masked(text):
    assert "PLANTED" not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "Signature for this request is not valid.",
        "dashboard.token: missing",
        '{"reason":"no token","url":"http://h:9000","mail":"a@b","max_tokens":100}',
        "order lbdip0a1b2c3d4e5f6g7h8i9j0k1l2m3 for BTC/USDT:USDT",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_a_concealed_value_is_masked_however_it_was_escaped():
    conceal('p/w"+x 1')
    assert redact('p/w"+x 1, p%2Fw%22%2Bx%201, p/w\\"+x 1') == "[redacted], [redacted], [redacted]"


def test_every_source_gives_json_lines_without_secrets():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert [line["level"] for line in lines] == ["debug", "debug", "warning", "error", "error"]
    assert "Traceback" in lines[-1]["exception"]
    assert "planted" not in result.stderr
    assert result.stdout == ""


def test_a_terminal_gets_readable_lines_without_secrets_or_foreign_escapes():
    screen, terminal = pty.openpty()
    try:
        subprocess.run([sys.executable, "-c", SCRIPT], stderr=terminal, check=True)
        shown = ""
        while "OSError: https" not in shown:
            shown += os.read(screen, 65_536).decode()
    finally:
        os.close(screen)
        os.close(terminal)
    assert not shown.startswith("{")
    assert "planted" not in shown
    assert "\x1b[2J" not in shown
