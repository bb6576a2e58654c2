"""One objective, and the drivers that minimise it."""
