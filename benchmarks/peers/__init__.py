"""The programs that Homespun is compared with."""
