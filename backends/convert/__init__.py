"""Safetensors to GGUF, a tensor at a time, without torch."""
