"""Grounding and caption scores. Nothing here knows a model."""
