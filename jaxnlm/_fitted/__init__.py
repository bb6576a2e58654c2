"""A fitted model: its predictions, its function, its summary and its file."""
