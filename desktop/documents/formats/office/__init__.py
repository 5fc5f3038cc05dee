"""What the readers of word processors' files and of slides have in common."""
