"""The Hugging Face hub: search, sign-in and file transfer."""
