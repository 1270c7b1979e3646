"""Speaker modelling and scoring methods. `registry` lists them."""
