"""The journal of a bot that holds nothing, against the venue's own accounts."""

from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from ports.journal import JOURNAL_FILE, JournalReader

HALF_A_CENT = Decimal("0.005")


class Accounts(NamedTuple):
    fills: Counter  # by side, quantity, price and fee. A misdated frame leaves the bot no way to know the time
    payments: Counter  # of funding, by time and amount
    fees: Decimal
    funding: Decimal
    profit: Decimal  # before both
    net: Decimal  # the total that people are shown

    def __str__(self):
        fills, payments = self.fills.total(), self.payments.total()
        return (
            f"{fills} fills, fees {self.fees:.2f}, funding {self.funding:.2f} in {payments}, profit {self.profit:.2f}"
        )


def of_journal(bot):
    """Fees, funding and profit come from its trades, which the bot works out itself."""
    with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
        fills = [entry.fill for entry in journal.fills()]
        trades = [entry.trade for entry in journal.trades()]
        payments = list(journal.funding())
        net = journal.profit().net_pnl
    return Accounts(
        Counter((fill.side, fill.quantity, fill.price, fill.fee) for fill in fills),
        Counter((payment.time, payment.amount) for payment in payments),
        Decimal(sum(trade.commission for trade in trades)),
        Decimal(sum(trade.funding for trade in trades)),
        Decimal(sum(trade.pnl for trade in trades)),
        Decimal(net),
    )


def of_venue(sim):
    return Accounts(
        Counter((fill.order.side, fill.quantity, fill.price, fill.fee) for fill in sim.fills()),
        Counter((payment.time, payment.amount) for payment in sim.engine.account.payments if payment.kind == "funding"),
        sim.fees,
        sim.funding,
        sim.realised_profit,
        sim.realised_profit - sim.fees + sim.funding,
    )


def differences(journal, venue):
    found = []
    for name, ours, theirs in zip(Accounts._fields, journal, venue, strict=True):
        if not isinstance(ours, Counter):
            if abs(ours - theirs) >= HALF_A_CENT:
                found.append(f"{name}: the journal has {ours:.4f}, and the venue {theirs:.4f}")
            continue
        for rows, fault in ((theirs - ours, "lacks"), (ours - theirs, "has a surplus of")):
            if rows:
                found.append(f"{name}: the journal {fault} {rows.total()}, such as {min(rows)}")
    return found
