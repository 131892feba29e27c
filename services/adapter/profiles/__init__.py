"""A capability's `output` profile: fields to keep or drop, and texts to summarise."""
