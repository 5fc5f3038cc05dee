"""The local HTTP API. Only `access` and `activity` are light enough to import at start-up."""
