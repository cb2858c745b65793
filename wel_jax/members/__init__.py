"""Views of the labels, and the encoders that are trained on them."""
