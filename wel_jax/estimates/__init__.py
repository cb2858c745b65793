"""How common each class is in a pool of items, from predictions and a random sample."""
