"""The node as the holder of bands, in its Redis. Homes reach them only by calls, even on the same node."""
