"""The ways of choosing a capability, in the order they are tried: rules, similarity, then an LLM."""
