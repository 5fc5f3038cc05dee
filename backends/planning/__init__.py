"""How a model is placed in memory, and how fast it should run."""
