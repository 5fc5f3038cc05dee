"""Choosing a model, and following it until it is loaded."""
