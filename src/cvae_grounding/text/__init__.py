"""Tokens, lemmas and phrases."""
