"""Where a process gets its worker ID from: a lease, the state file or memory."""
