"""Questions about sequences."""
