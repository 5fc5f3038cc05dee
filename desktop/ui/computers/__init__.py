"""The Computers page, and lending this computer from the window."""
