"""From data to a posterior: the choice of method, EM, the samplers, evidence and structure."""
