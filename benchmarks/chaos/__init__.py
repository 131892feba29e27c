"""Tasks through a mesh that is being broken, and a check of its promises.

docs/explanation/guarantees.md gives the method.
"""
