"""A shard node: the home of some slots, and the holder of some bands."""
