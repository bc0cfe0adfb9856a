"""How far an answer rests on the prior."""
