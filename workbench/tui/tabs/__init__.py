"""The inspector's tabs. Each is a function from the view's state to a document."""
