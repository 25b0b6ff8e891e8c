"""The console: a page for operators and support, and the reads that only it makes, which pass the usual gate."""
