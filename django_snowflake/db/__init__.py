"""Private connections to a project's databases, and the tables that we keep there."""
