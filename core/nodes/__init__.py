"""The kinds of node other than a table."""
