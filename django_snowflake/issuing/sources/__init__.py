"""The sources that hand blocks of IDs to the generator."""
