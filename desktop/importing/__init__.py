"""Brings in chats: Homespun's own JSON, ChatGPT's export, and LM Studio's and Jan's files."""
