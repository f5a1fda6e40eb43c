"""Layouts, text forms, clocks and the generator. Standard library only."""
