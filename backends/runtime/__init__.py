"""Everything between a request and an engine: prompts, slots, scheduling and reply text."""
