"""Attachments: reading them, keeping them, and what of them the model is given."""
