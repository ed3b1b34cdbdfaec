"""Writes one page that holds its own styles, code and data, and may load nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from string import Template

import msgspec

from livebot.errors import UserError
from livebot.web.bundle import asset, bundle


def write_page(
    path: Path, body: str, script: str, data: object, styles: Sequence[str] = ("report/report.css",)
) -> None:
    """`body`, `script` and `styles` name files under `livebot/web`. The page finds `data` as JSON in `#data`."""
    style, code = "\n".join(map(asset, styles)), bundle(script)
    page = Template(asset("report/document.html")).substitute(
        policy=f"default-src 'none'; script-src {_permit(code)}; style-src {_permit(style)}; img-src data:",
        style=style,
        body=asset(body),
        data=msgspec.json.encode(data).decode().replace("<", r"\u003c"),
        script=code,
    )
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise UserError(f"Cannot write the report {path}: {error.strerror}.") from None


def _permit(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
