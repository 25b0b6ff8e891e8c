"""The calls that change scores."""
