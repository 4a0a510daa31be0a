"""Finding what caused a reply: ask again with pieces of the request removed, and see which removals matter.

`search`, `posterior` and `removals` are plain logic over numbered pieces. The other modules tie that to a request.
"""
