"""Tables, charts and pages from results' messages, with no knowledge of who shows them."""
