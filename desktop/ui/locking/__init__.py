"""A locked history in the window: the lock screen, its dialogs and its settings."""
