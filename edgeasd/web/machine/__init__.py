"""A machine on this host: its state folder, its page and the pages of its alerts."""
