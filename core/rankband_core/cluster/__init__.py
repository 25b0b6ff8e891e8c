"""What any role does with the store, the shard map and its peers together."""
