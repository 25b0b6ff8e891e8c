"""The console: a page for operators, and the reads that only it makes. They pass the same gate as any other."""
