"""What users can do, written once."""
