"""Leasing worker IDs from a table: the protocol, the table, its maintenance, and its events."""
