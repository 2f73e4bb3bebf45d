"""The machines that are known through the broker."""
