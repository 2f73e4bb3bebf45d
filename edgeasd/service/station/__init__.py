"""`edgeasd station`: testing one unit after another, each on a trigger that names it."""
