"""Writing the best-ranked parts of a result within the token budget."""
