"""A router: the stateless front door. Writes go to homes, and reads to bands."""
