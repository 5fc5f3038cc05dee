"""`web_search` and `fetch_page`. A page is a stranger's text, and so may be an address."""
