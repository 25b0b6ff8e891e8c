"""`rankband import` and `rankband export`.

An import checks its input first: cells become checked rows, which wait in a spool until the last has passed, and are
then sent. Rows travel in blocks, a list for each column, so that the usual row costs few Python statements.
"""
