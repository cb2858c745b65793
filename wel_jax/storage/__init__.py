"""What is kept on disk, and how what earlier releases kept is opened."""
