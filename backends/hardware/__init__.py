"""What this computer has: memory, cores and GPUs."""
