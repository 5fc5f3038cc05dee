"""Every engine process of the app, and what runs on them."""
