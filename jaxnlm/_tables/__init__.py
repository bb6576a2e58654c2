"""From files and frames to a matrix of numbers, and back to files."""
