"""The wire format of Binance USD-M futures."""
