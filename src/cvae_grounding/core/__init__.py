"""Errors, limits, and the types that the layers exchange."""
