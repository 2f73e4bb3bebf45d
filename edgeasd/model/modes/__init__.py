"""A machine's operating modes, its pauses, and how its healthy sound varies in each."""
