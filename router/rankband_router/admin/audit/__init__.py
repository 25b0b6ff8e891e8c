"""AuditService: history, the remedies of an admin, and the log of what admins did."""
