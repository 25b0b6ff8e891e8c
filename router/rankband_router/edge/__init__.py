"""Publishes the tops of public boards to a bucket or a folder, for a CDN to serve."""
