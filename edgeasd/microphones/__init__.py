"""An array and a reference microphone: the beam, its aim, and what comes from elsewhere."""
