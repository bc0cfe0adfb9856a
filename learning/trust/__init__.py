"""How far to trust an answer: the sources of its uncertainty, the part of the prior, and the model's fit."""
