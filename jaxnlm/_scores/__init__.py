"""Scores on labelled rows, with their intervals."""
