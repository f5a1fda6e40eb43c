"""Private connections to a project's databases, for leases, tickets and the doctor."""
