"""Reading a call's arguments from a request, and checking them."""
