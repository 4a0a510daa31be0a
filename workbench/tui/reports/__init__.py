"""Documents that get a screen of their own."""
