"""From a posterior to an answer: queries, predictions, beliefs, effects and time."""
