"""Checking samplers: against the exact posterior, against each other, and by calibration."""
