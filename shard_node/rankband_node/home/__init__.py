"""The node as the home of slots: it journals their writes, delivers their keys, snapshots and recovers them."""
