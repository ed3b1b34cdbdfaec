"""Alerts on their way to people: a webhook, Telegram, Discord and Slack, and a heartbeat for an outside monitor."""
