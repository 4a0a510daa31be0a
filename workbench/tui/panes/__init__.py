"""The parts of the main screen. Each draws the view's state, and changes nothing but the selection."""
