"""What the contouring methods share."""
