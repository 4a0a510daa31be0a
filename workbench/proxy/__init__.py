"""Another program's loop, seen through its API traffic."""
