"""Commands from Telegram chats, and their replies."""
