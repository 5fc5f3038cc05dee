"""The values that cross the pipe between the app and an engine process."""
