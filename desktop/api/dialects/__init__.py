"""One translator for each route: from its body to an `Ask`, and from replies to its shapes."""
