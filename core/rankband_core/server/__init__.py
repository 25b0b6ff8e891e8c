"""Serves gRPC and HTTP on a port, with its TLS, tokens and limits."""
