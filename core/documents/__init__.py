"""Reading users' files into documents."""
