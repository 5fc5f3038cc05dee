"""Running one model across several computers."""
