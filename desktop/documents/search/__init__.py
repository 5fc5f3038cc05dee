"""Finds the passages that answer a question: by keyword, by meaning, and with a reranker."""
