"""What is fitted to normal sound: one file for each detector or transform."""
