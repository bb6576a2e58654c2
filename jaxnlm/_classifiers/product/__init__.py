"""The searches for product units."""
