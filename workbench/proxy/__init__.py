"""The proxy behind `workbench attach`: it records, holds, edits and replays another program's API traffic."""
