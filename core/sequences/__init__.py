"""Networks over time, and sequences as their data."""
