"""The journal: an SQLite file of what a bot did, for people to read. Recovery never depends on it."""

from ports.journal.reader import EventEntry, FillEntry, JournalReader, Log, LogEntry, Profit, RecordedBar, TradeEntry
from ports.journal.schema import JOURNAL_FILE, JournalError
from ports.journal.writer import Journal

__all__ = [
    "JOURNAL_FILE",
    "EventEntry",
    "FillEntry",
    "Journal",
    "JournalError",
    "JournalReader",
    "Log",
    "LogEntry",
    "Profit",
    "RecordedBar",
    "TradeEntry",
]
