"""What the actions do. Each is a function of the main screen, named in the table of `actions`."""
