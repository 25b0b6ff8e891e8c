"""The calls between roles."""
