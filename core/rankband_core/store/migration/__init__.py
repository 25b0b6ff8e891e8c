"""Converts what earlier format versions stored, as it is read. Nothing is rewritten in place."""
