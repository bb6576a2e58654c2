"""Terms, which turn inputs into designs and penalties, and the clusterings that place them."""
