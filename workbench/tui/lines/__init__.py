"""Drawing text of any length quickly, by laying out only the lines that are on the screen.

A document is a sequence of sections, and a section is a sequence of blocks. A block turns into lines once the width
is known (`blocks`, `markdown`). `LineView` (`view`) is the widget that shows a document.
"""
