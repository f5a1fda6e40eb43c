"""Background threads, and the ways in which a process ends."""
