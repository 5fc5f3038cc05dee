"""Calls for the dummy engine's script."""

from backends.runtime.tool_call_formats import JSON_IN_TAGS


def calling(name, **arguments):
    return JSON_IN_TAGS.written(name, arguments)
