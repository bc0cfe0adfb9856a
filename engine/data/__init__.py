"""Cases as counts and pieces, and their gaps and nodes as factors for the engine."""
