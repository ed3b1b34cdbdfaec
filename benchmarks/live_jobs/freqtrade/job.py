"""The race's job in Freqtrade: python job.py URL SYMBOL...

It has a folder to itself, because Freqtrade imports the files beside a strategy in its search for one.
"""

import json
import os
import sys
from pathlib import Path

import ccxt
from freqtrade.exchange import timeframe_to_prev_date
from freqtrade.main import main
from freqtrade.strategy import IStrategy


class Job(IStrategy):
    timeframe = "1m"
    stoploss = -0.02
    use_exit_signal = False
    first_bar = None

    def bot_loop_start(self, current_time, **_):
        if self.first_bar is None:
            self.first_bar = timeframe_to_prev_date(self.timeframe, current_time)
            print('{"event":"ready"}', flush=True)

    def populate_indicators(self, dataframe, metadata):
        return dataframe

    def populate_entry_trend(self, dataframe, metadata):
        dataframe["enter_long"] = (dataframe["date"] >= self.first_bar).astype(int)
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        return dataframe

    def custom_entry_price(self, proposed_rate, **_):
        return proposed_rate * 0.99


def config(url, symbols):
    paths = {"": "v1", "V2": "v2", "V3": "v3"}
    api = {f"fapi{kind}{name}": f"{url}/fapi/{path}" for kind in ("Public", "Private") for name, path in paths.items()}
    api["fapiData"] = f"{url}/futures/data"
    # ccxt merges these with its own, so each host that the job has no use for is replaced too.
    api = dict.fromkeys(ccxt.binanceusdm().urls["api"], f"{url}/unused") | api
    pricing = {"price_side": "other", "use_order_book": True, "order_book_top": 1}
    return {
        "dry_run": False,
        "initial_state": "running",
        "trading_mode": "futures",
        "margin_mode": "isolated",  # in cross margin, each fill has it work out every position's liquidation
        "stake_currency": "USDT",
        "stake_amount": 99,
        "max_open_trades": len(symbols),
        "fiat_display_currency": "",
        "entry_pricing": pricing,
        "exit_pricing": pricing,
        "order_types": {"entry": "limit", "exit": "market", "stoploss": "market", "stoploss_on_exchange": True},
        "pairlists": [{"method": "StaticPairList"}],
        "internals": {"process_throttle_secs": 0},  # at 1, the next best, it would answer up to a second later
        "exchange": {
            "name": "binance",
            "key": os.environ["LIVEBOT_API_KEY"],
            "secret": os.environ["LIVEBOT_API_SECRET"],
            "pair_whitelist": [f"{symbol.removesuffix('USDT')}/USDT:USDT" for symbol in symbols],
            "enable_ws": False,  # on Binance futures it streams only the order book, which the simulator does not
            "ccxt_config": {
                "enableRateLimit": False,
                "urls": {"api": api},
                "options": {"fetchCurrencies": False, "fetchMarkets": {"types": ["linear"]}},
            },
        },
    }


if __name__ == "__main__":
    Path("config.json").write_text(json.dumps(config(sys.argv[1], sys.argv[2:])))
    main(["trade", "--config=config.json", "--userdir=.", "--strategy=Job", f"--strategy-path={Path(__file__).parent}"])
