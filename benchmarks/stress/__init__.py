"""The parts of `make bench` that put the mesh under overload, bad input and routine operations."""
