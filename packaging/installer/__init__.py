"""Builds the installer for the system that it runs on. Standard library only."""
