"""Searches over smoothing parameters, bases and product units."""
