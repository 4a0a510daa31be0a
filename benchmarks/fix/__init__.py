"""`fix` beside GEPA, on one scripted agent and one scripted proposer."""
