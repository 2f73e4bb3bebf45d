"""The page of a test station on this host."""
