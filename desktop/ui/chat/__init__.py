"""The chat page: transcript, composer and running replies."""
