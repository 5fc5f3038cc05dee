"""Speech to text, and replies as words to speak."""
