"""A router: the stateless entry point. Writes go to homes, and reads to bands."""
