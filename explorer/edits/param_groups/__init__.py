"""How an edit is carried through torch's param groups, their state and their schedulers, and judged."""
