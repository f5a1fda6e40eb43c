"""The parts that the public model fields are built from."""
