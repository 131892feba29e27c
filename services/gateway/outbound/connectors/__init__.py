"""Connectors: the code that calls each type of endpoint. `base` says what one must do, and `pool` holds them."""
