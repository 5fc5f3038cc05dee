"""The local HTTP API. Only `access` and `access_log` are light enough to import at start-up."""
