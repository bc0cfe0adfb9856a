"""Whatever needs both the closed forms and the samplers: the choice of method, updates, evidence, checks."""
