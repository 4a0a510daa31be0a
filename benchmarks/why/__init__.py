"""How many model calls `why` takes, and how often it is right: in a simulation, and over HTTP beside runtape."""
