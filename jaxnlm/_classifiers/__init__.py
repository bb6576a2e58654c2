"""From a table to a fitted model, by each kind of search."""
