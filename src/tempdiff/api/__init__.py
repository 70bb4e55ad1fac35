"""What users call. It puts the other packages together."""
