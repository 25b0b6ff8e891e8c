"""Prepares each period's ladders before it begins, and stores its final standings after it ends."""
