"""The work of `cvae-ground predict`: many inputs, one output folder."""
