"""CoordinatorService: what operators ask of the leader."""
