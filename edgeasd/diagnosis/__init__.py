"""What is odd about a sound: its bands, knocks, tones and bearings."""
