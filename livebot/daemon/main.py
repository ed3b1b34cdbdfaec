"""The entry point of `livebot run`."""

from pathlib import Path

import uvloop

from livebot.config import load_config
from livebot.daemon.host.output import write_in_background
from livebot.daemon.host.process import prepare_process
from livebot.errors import UserError


def run_daemon(path: Path) -> None:
    prepare_process()
    write_in_background()
    from livebot.daemon.alerting import alert_failed_start
    from livebot.daemon.lifecycle import Daemon

    try:
        daemon = Daemon(load_config(path))
    except UserError as error:
        uvloop.run(alert_failed_start(path.absolute(), error))
        raise
    uvloop.run(daemon.run())
