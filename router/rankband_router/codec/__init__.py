"""Reads requests' fields and writes replies' fields."""
