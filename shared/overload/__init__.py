"""Admission control: measuring queueing delay, and holding back or refusing new tasks by it."""
