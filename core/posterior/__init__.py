"""A problem, its solution as independent blocks, and what is read from that."""
