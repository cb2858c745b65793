"""Searching the members' weights, for one setting of the joint loss or for thousands."""
