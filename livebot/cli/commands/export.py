"""`livebot export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from livebot.cli.options import ConfigArgument, TimerangeOption


def register(app: typer.Typer) -> None:
    @app.command()
    def export(
        config: ConfigArgument,
        timerange: TimerangeOption = None,
        out: Annotated[Path | None, typer.Option(help="The folder to write to. [default: export/NAME]")] = None,
        table: Annotated[
            Literal["fills", "trades", "fees", "funding"] | None,
            typer.Option("--print", help="Print this one table, and write no files."),
        ] = None,
    ) -> None:
        """Write fills, trades, fees and funding as CSV. The bot may be running or not."""
        from livebot.config import load_config
        from livebot.data.timerange import TimeRange
        from livebot.errors import UserError
        from ports.journal import JOURNAL_FILE, JournalError, JournalReader
        from ports.journal.export import write_folder, write_table

        span, bot = TimeRange.parse(timerange), load_config(config)
        folder = out or Path("export", bot.name)
        try:
            with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
                if table:
                    write_table(journal, table, span.start, span.end, sys.stdout)
                    return
                try:
                    counts = write_folder(journal, span.start, span.end, folder)
                except OSError as error:
                    raise UserError(f"{folder}: {error.strerror}. Give --out a folder that can be written.") from None
        except JournalError as error:
            raise UserError(str(error)) from None
        for path, count in counts.items():
            typer.echo(f"{path}: {count:,} {'row' if count == 1 else 'rows'}")
