"""The HTTP port: read-only JSON over the handlers that gRPC serves. Only a process that serves it imports this."""
