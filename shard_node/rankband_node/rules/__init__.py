"""What a write does to a slot. Nothing here changes one, or does I/O. Start at `decide`."""
