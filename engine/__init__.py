"""Variable elimination: one planner and one interpreter, batched over pieces of cases or over draws."""
