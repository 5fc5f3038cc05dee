"""Answers about the whole of a long document: it is read in parts, and the notes are combined."""
