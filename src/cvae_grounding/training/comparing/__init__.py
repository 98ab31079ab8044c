"""Runs side by side: means over seeds, as tables and learning curves."""
