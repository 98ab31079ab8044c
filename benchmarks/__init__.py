"""Measurements of speed, memory and accuracy. They run from a checkout and are not installed."""
