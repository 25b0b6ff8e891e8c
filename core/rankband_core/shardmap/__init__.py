"""The shard map: `entries` are its values, `view` is a process's copy, and a `Registry` keeps it."""
