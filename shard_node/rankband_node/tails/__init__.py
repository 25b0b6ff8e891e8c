"""A home's part in tiered ladders, whose tails are in no band."""
