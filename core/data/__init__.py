"""Cases as codes, and the account of their reading."""
