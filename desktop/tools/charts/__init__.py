"""Charts of result tables: which columns make one, and how it is drawn."""
