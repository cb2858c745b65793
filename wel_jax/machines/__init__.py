"""Machines that label beside people: how good they are, and what can be learned from them."""
