"""Setting the limit for single units, from good and bad units that are held out in turn."""
