"""`livebot check`."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, ParamOption

if TYPE_CHECKING:
    from livebot.check.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow"}


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    config: ConfigArgument,
    online: Annotated[bool, typer.Option("--online", help="Also read the markets and the account.")] = False,
    param: ParamOption = None,
    test_alert: Annotated[bool, typer.Option("--test-alert", help="Send a test through each alert channel.")] = False,
) -> None:
    """Validate a config, and try its strategy on sample bars. It sends no order and saves nothing."""
    import asyncio

    from livebot.check.findings import Finding
    from livebot.check.review import StrategyCheck, missing_secrets
    from livebot.config import load_config
    from livebot.config.overrides import parse_params
    from livebot.errors import OperationFailed, UserError

    errors = []

    def report(finding: Finding) -> None:
        if finding.level == "error":
            errors.append(f"{config}: {finding.text}")
        else:
            _show(finding)

    bot = load_config(config)
    report(Finding("ok", f"{config} is a valid config, for {bot.mode} trading on {bot.exchange.venue}."))
    strategy = StrategyCheck(bot, parse_params(param))
    for finding in chain(missing_secrets(bot), strategy.declarations(), () if online else strategy.rehearse()):
        report(finding)
    if online:
        from livebot.check.online import check_online

        asyncio.run(check_online(bot, strategy, report))
    if errors:
        raise UserError("\n".join(errors))
    if test_alert:
        from livebot.daemon.alerting import send_test_alert

        results = asyncio.run(send_test_alert(bot))
        for channel in [channel for channel, failure in results.items() if not failure]:
            report(Finding("ok", f"A test alert went through {channel}."))
        if failures := [f"{channel}: {failure}" for channel, failure in results.items() if failure]:
            raise OperationFailed("\n".join(["The test alert did not get through.", *failures]))


def _show(finding: Finding) -> None:
    from livebot.redaction import printable, redact

    typer.echo(typer.style(f"{finding.level:<8}", fg=_COLOURS[finding.level]) + printable(redact(finding.text)))
