"""Networks over time: their description, sequences as their data, and filtering."""
