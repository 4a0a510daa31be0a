"""The inspector's tabs. Each is a function from the desk to a document."""
