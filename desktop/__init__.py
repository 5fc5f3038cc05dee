"""The Homespun app: models, chats, the command line and the window."""

__version__ = "0.1.0"
APP_ID = "app.homespun.Homespun"
