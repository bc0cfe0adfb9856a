"""Drawings and summaries that notebooks and reports share."""
