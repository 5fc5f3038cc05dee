"""Small helpers that import nothing else of ours."""
