"""The pages and plots of a check and of a calibration."""
