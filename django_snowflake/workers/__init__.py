"""Who may issue what: the sources that hand blocks of IDs to the generator."""
