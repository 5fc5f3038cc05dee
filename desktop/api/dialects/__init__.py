"""Translators between each wire format and `CompletionRequest`, `Choice` and `ApiError`."""
