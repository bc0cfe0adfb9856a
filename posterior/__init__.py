"""The records of learning: a problem, and its solution as independent blocks."""
