"""The kinds of node other than a table: one file for each, named by its tag."""
