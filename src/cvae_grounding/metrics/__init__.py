"""Grounding and caption scores, with a `Scorer` for each benchmark. Nothing here knows a model."""
