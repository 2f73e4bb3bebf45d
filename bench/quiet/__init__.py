"""Long runs of the whole daemon, which goes on learning."""
