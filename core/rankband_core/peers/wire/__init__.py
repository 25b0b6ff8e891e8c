"""The calls between roles, over gRPC: one stream for each pair of processes.

A message is a list of numbered frames. The receiver opens with an empty one, and the sender writes nothing before it
has that, so it knows which calls never left. Nothing is sent twice.
"""
