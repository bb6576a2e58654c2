"""Maps from inputs to design matrices, and the clusterings that place them."""
