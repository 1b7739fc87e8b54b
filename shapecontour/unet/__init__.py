"""The networks that find the gland on MRI, and their training."""
