"""`census` and `sampler` measure, `planner` decides with no I/O, and `runner` acts. `balancer` is their loop."""
