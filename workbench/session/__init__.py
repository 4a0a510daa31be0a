"""The record of a run: its steps, their tree, the file that stores them, and the requests built from them."""
