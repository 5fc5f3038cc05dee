"""Recipes that point other apps at the API, and starting an agent with one."""
