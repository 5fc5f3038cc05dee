"""What runs inside an engine process."""
