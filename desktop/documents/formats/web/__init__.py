"""Web pages as a browser shows them, and the EPUB books that are made of them."""
