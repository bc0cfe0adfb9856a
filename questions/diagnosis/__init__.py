"""Reasoning about one case: beliefs, explanations, the worth of further findings, and choices."""
