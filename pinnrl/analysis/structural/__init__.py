"""Structural identifiability: what perfect data from the stated experiment would determine."""
