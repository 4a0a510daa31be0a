"""What the keys do. Each action is a function that takes the main screen, and `table` lists them all.

The table imports these modules before the first frame. So they import dialogs, reports and the lab's types only inside
the functions that need them.
"""
