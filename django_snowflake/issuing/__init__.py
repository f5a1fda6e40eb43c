"""Where a process gets its IDs from: leases, the state file or memory, and what those need."""
