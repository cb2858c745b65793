"""The papers' experiments: their tables, the classical grid, and tuning."""
