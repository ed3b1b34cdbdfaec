"""Running totals over all runners, so that an account-wide limit costs the same for 1,000 runners as for one."""

from collections import Counter

from livebot.risk.margin import DEFAULT_LEVERAGE


class AccountExposure:
    def __init__(self) -> None:
        self.usd = 0.0  # positions at their entry price, plus resting and in-flight entries
        self.margin = 0.0  # what that ties up, at each runner's leverage
        self.unrealised = 0.0
        self.symbols: Counter[str] = Counter()  # how many runners have something open on each


class RunnerExposure:
    """One runner's part of the account's totals."""

    def __init__(self, account: AccountExposure, symbol: str) -> None:
        self.account, self.symbol = account, symbol
        self.usd = self.margin = self.unrealised = 0.0
        self.leverage: float | None = None

    def update(self, usd: float) -> None:
        account, symbol = self.account, self.symbol
        if bool(usd) != bool(self.usd):
            account.symbols[symbol] += 1 if usd else -1
            if not account.symbols[symbol]:
                del account.symbols[symbol]
        account.usd = account.usd + usd - self.usd if account.symbols else 0.0  # sheds rounding errors
        margin = usd / (self.leverage or DEFAULT_LEVERAGE)
        account.margin = account.margin + margin - self.margin if account.symbols else 0.0
        self.usd, self.margin = usd, margin

    def mark(self, unrealised: float) -> None:
        self.account.unrealised += unrealised - self.unrealised
        self.unrealised = unrealised
