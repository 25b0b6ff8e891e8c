"""Closed periods in the store: their layout, how they are read, and their revisions."""
