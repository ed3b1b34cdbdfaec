"""The race's job in NautilusTrader: python nautilus.py URL SYMBOL..."""

import os
import sys

from nautilus_trader import config
from nautilus_trader.adapters import binance
from nautilus_trader.live.node import TradingNode
from nautilus_trader.model import BarType, InstrumentId
from nautilus_trader.model.enums import OrderSide
from nautilus_trader.trading.strategy import Strategy

URL, *SYMBOLS = sys.argv[1:]
SOCKETS = URL.replace("http://", "ws://")
IDS = [InstrumentId.from_str(f"{symbol}-PERP.BINANCE") for symbol in SYMBOLS]


class Job(Strategy):
    def on_start(self):
        self.busy = set()
        self.instruments = {id_: self.cache.instrument(id_) for id_ in IDS}
        for id_ in IDS:
            self.subscribe_bars(BarType.from_str(f"{id_}-1-MINUTE-LAST-EXTERNAL"))
        print('{"event":"ready"}', flush=True)

    def on_bar(self, bar):
        id_ = bar.bar_type.instrument_id
        if id_ not in self.busy:
            self.busy.add(id_)
            instrument = self.instruments[id_]
            price = instrument.make_price(float(bar.close) * 0.99)
            self.submit_order(self.order_factory.limit(id_, OrderSide.BUY, instrument.make_qty(1), price))

    def on_order_filled(self, fill):
        id_ = fill.instrument_id
        if fill.order_side == OrderSide.BUY:
            price = self.instruments[id_].make_price(float(fill.last_px) * 0.98)
            stop = self.order_factory.stop_market(id_, OrderSide.SELL, fill.last_qty, price, reduce_only=True)
            self.submit_order(stop)
        else:
            self.busy.discard(id_)


account = {
    "api_key": os.environ["LIVEBOT_API_KEY"],
    "api_secret": os.environ["LIVEBOT_API_SECRET"],
    "account_type": binance.BinanceAccountType.USDT_FUTURES,
    "base_url_http": URL,
    "instrument_provider": config.InstrumentProviderConfig(load_all=True),
}
data = binance.BinanceDataClientConfig(base_url_ws=f"{SOCKETS}/market", **account)
execution = binance.BinanceExecClientConfig(
    base_url_ws=f"{SOCKETS}/ws-fapi/v1", base_url_ws_stream=f"{SOCKETS}/private", use_trade_lite=True, **account
)
node = TradingNode(
    config.TradingNodeConfig(
        logging=config.LoggingConfig(log_level="WARNING", log_colors=False),
        risk_engine=config.LiveRiskEngineConfig(max_order_submit_rate="100000/00:00:01"),
        data_clients={"BINANCE": data},
        exec_clients={"BINANCE": execution},
    )
)
node.trader.add_strategy(Job(config.StrategyConfig(log_events=False, log_commands=False)))
node.add_data_client_factory("BINANCE", binance.BinanceLiveDataClientFactory)
node.add_exec_client_factory("BINANCE", binance.BinanceLiveExecClientFactory)
node.build()
node.run()
