"""What is published: windows, alerts and health."""
