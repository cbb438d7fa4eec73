"""The colours, spacings and type sizes that every screen is made of.

`blue`, `orange` and `green` follow Okabe and Ito's colour-blind-safe set.
"""

from typing import NamedTuple

# In pixels: within a control, between controls, between cards, and around what stands alone.
TIGHT = 4
GAP = 8
MARGIN = 12
WIDE = 24
RADIUS = 8
ICON_SIZE = 16

# Multiples of the system's type size.
SMALL = 0.92
TITLE = 1.15
FIGURE = 1.45
HEADLINE = 1.6
# The height of a line.
LINE = 1.2


class Colours(NamedTuple):
    # Behind the cards.
    window: str
    # A card.
    base: str
    # A hollow in a card, such as an empty cell or a hovered row.
    stripe: str
    line: str
    text: str
    muted: str
    accent: str
    on_accent: str
    selection: str
    blue: str
    orange: str
    green: str
    error: str
    warning_fill: str
    error_fill: str
    note_fill: str


LIGHT = Colours(
    window="#f4f5f7",
    base="#ffffff",
    stripe="#f4f5f7",
    line="#dde1e7",
    text="#1b1f27",
    muted="#626b7a",
    accent="#1765cf",
    on_accent="#ffffff",
    selection="#e1edfc",
    blue="#0072b2",
    orange="#a85a00",
    green="#007a5a",
    error="#b3261e",
    warning_fill="#fff4d6",
    error_fill="#fde7e5",
    note_fill="#e7f0fb",
)
DARK = Colours(
    window="#1b1d22",
    base="#25282e",
    stripe="#1e2025",
    line="#3a3f48",
    text="#e6e9ee",
    muted="#9ba4b2",
    accent="#6cb0ff",
    on_accent="#10141a",
    selection="#243a57",
    blue="#56b4e9",
    orange="#e69f00",
    green="#2fc399",
    error="#ff8a80",
    warning_fill="#3f3519",
    error_fill="#462624",
    note_fill="#213247",
)
