"""A language model as the strategy. It proposes, code judges, and ordinary runners trade."""

from pathlib import Path

EXECUTOR = Path(__file__).with_name("executor.py")
