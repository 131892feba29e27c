"""The doors through which callers enter, as a plain client of the mesh."""
