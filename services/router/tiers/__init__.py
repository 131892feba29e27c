"""The ways of choosing a capability for a task. `Engine._choose` tries them in order."""
