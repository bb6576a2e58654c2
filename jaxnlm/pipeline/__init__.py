"""From a table to a fitted model, its predictions and its file."""
