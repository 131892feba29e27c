"""The parts behind `Mesh`: its transports, and Python functions as providers."""
