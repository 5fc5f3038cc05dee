"""The sampling rule, and what may constrain it."""
