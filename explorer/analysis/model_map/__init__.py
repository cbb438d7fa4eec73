"""A model in one picture: `layout` finds its cells, `colouring` shades them, and `geometry` places them."""
