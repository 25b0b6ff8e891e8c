"""The coordinator: decides where slots and bands go, and records it in the shard map. Nodes do the moving."""
