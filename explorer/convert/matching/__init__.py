"""Which weights of a source make each weight of a target, from names, shapes and order. No value is read."""
