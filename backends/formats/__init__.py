"""Reads models' files and headers, without an engine."""
