"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The bot's config file.")]
DataOption = Annotated[Path, typer.Option(help="A folder of candles, or one file if the config has one symbol.")]
FundingOption = Annotated[Path | None, typer.Option(help="Funding rates, if they are not in the --data folder.")]
TimerangeOption = Annotated[
    str | None, typer.Option(help="UTC days, as in 20260101-20260201. The last is not included.")
]
DetailOption = Annotated[
    str | None, typer.Option(metavar="TIMEFRAME", help="Finer bars, such as 1m, that settle the path inside each bar.")
]
ParamOption = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Replace a parameter.")]
