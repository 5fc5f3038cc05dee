"""Finding and reporting faults, and looking for updates."""
