"""The description of a network: its graph, states, tables, and their place in one flat vector."""
