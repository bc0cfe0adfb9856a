"""Cases as codes, and their reduction to counts and pieces."""
