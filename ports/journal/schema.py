"""The journal's layout on disk. A row holds the columns that it is looked up by, and its record as JSON."""

import sqlite3

from ports.durations import DAY_MS

JOURNAL_FILE = "journal.sqlite"

# Step N takes a journal from version N to N + 1. A step that has been released never changes.
_STEPS = [
    f"""
    CREATE TABLE fills (
        time INTEGER NOT NULL, runner TEXT NOT NULL, trade_id TEXT NOT NULL, role TEXT NOT NULL, record TEXT NOT NULL,
        UNIQUE (runner, trade_id, role)
    );
    CREATE INDEX fills_by_time ON fills (time);

    CREATE TABLE trades (
        time INTEGER NOT NULL, runner TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (runner, key)
    );
    CREATE INDEX trades_by_time ON trades (time);
    CREATE INDEX trades_by_runner ON trades (runner, time);

    CREATE TABLE events (
        time INTEGER NOT NULL, runner TEXT NOT NULL, digest TEXT NOT NULL, record TEXT NOT NULL,
        UNIQUE (runner, time, digest)
    );
    CREATE INDEX events_by_time ON events (time);

    CREATE TABLE funding (
        time INTEGER NOT NULL, symbol TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (time, symbol, id)
    );

    CREATE TABLE bars (
        time INTEGER NOT NULL, symbol TEXT NOT NULL, timeframe TEXT NOT NULL, warmup INTEGER NOT NULL,
        record TEXT NOT NULL, PRIMARY KEY (timeframe, symbol, time)
    ) WITHOUT ROWID;

    -- One row, once bars have been dropped: the time from which all are still there.
    CREATE TABLE pruned (id INTEGER PRIMARY KEY, kept_from INTEGER NOT NULL);

    CREATE TABLE equity (time INTEGER PRIMARY KEY, record TEXT NOT NULL);

    CREATE TABLE cycles (number INTEGER PRIMARY KEY, record TEXT NOT NULL);

    -- A cycle's prompts are most of its size, so only those of the newest cycles are kept.
    CREATE TABLE prompts (number INTEGER PRIMARY KEY, record TEXT NOT NULL);
    CREATE TRIGGER forget_prompts AFTER INSERT ON prompts BEGIN
        DELETE FROM prompts WHERE number <= NEW.number - 10000;
    END;

    -- Totals of trades by UTC day, so that profit costs the same to read however many trades there are.
    CREATE TABLE days (
        time INTEGER PRIMARY KEY, trades INTEGER NOT NULL, wins INTEGER NOT NULL,
        net_pnl REAL NOT NULL, commission REAL NOT NULL, funding REAL NOT NULL
    );
    CREATE TRIGGER total_trade AFTER INSERT ON trades BEGIN
        INSERT INTO days VALUES (
            NEW.time - NEW.time % {DAY_MS}, 1, json_extract(NEW.record, '$.net_pnl') > 0,
            json_extract(NEW.record, '$.net_pnl'), json_extract(NEW.record, '$.commission'),
            json_extract(NEW.record, '$.funding')
        ) ON CONFLICT (time) DO UPDATE SET
            trades = trades + 1, wins = wins + excluded.wins, net_pnl = net_pnl + excluded.net_pnl,
            commission = commission + excluded.commission, funding = funding + excluded.funding;
    END;
    """,
    f"""
    -- A payment that was read after its positions had closed. The trades that were open at its time share it by size.
    CREATE TABLE late_funding (
        time INTEGER NOT NULL, symbol TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (time, symbol, id)
    );
    CREATE VIEW late_funding_shares AS
        SELECT late.rowid AS payment, trades.rowid AS trade,
            json_extract(trades.record, '$.size_usd') / json_extract(trades.record, '$.entry_price') AS quantity
        FROM late_funding AS late JOIN trades ON trades.time >= late.time
        WHERE json_extract(trades.record, '$.entry_time') <= late.time
            AND json_extract(trades.record, '$.symbol') = late.symbol
            AND coalesce(json_extract(late.record, '$.leg') = json_extract(trades.record, '$.side'), 1);
    CREATE TRIGGER share_late_funding AFTER INSERT ON late_funding BEGIN
        UPDATE trades SET record = (
            SELECT json_set(
                trades.record,
                '$.funding', json_extract(trades.record, '$.funding') + share,
                '$.net_pnl', json_extract(trades.record, '$.net_pnl') + share
            ) FROM (
                SELECT trade, json_extract(NEW.record, '$.amount') * quantity / total(quantity) OVER () AS share
                FROM late_funding_shares WHERE payment = NEW.rowid
            ) WHERE trade = trades.rowid
        ) WHERE rowid IN (SELECT trade FROM late_funding_shares WHERE payment = NEW.rowid);
    END;
    CREATE TRIGGER total_trade_again AFTER UPDATE ON trades BEGIN
        UPDATE days SET
            wins = wins + (json_extract(NEW.record, '$.net_pnl') > 0) - (json_extract(OLD.record, '$.net_pnl') > 0),
            net_pnl = net_pnl + json_extract(NEW.record, '$.net_pnl') - json_extract(OLD.record, '$.net_pnl'),
            funding = funding + json_extract(NEW.record, '$.funding') - json_extract(OLD.record, '$.funding')
        WHERE time = NEW.time - NEW.time % {DAY_MS};
    END;
    """,
    """
    CREATE TABLE alerts (time INTEGER NOT NULL, record TEXT NOT NULL, UNIQUE (time, record));
    CREATE INDEX alerts_by_time ON alerts (time);
    CREATE INDEX cycles_by_time ON cycles (json_extract(record, '$.time'));
    """,
]
VERSION = len(_STEPS)


class JournalError(Exception):
    """The journal is missing, damaged, or from a later release."""


def version_of(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise JournalError(f"it has format {version} and this release knows formats up to {VERSION}. Upgrade livebot")
    return version


def upgrade(db: sqlite3.Connection) -> None:
    for version in range(version_of(db), VERSION):
        db.executescript(f"BEGIN IMMEDIATE; {_STEPS[version]}; PRAGMA user_version = {version + 1}; COMMIT;")
