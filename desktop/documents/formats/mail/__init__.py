"""E-mail, in MIME and in Outlook's own format."""
