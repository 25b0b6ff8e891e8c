"""One module a topic, each with a Typer `app` that main.py adds.

Every module is imported for `--help`, so gRPC (and with it `rankband`), Rich, NumPy and the server are imported
inside the commands.
"""
