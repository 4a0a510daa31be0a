"""The parts of the main screen. Each draws the desk, and changes nothing but the selection."""
