"""`python launch.py --config configs/hsbrexit.py`: the `wel` command, from a checkout."""

from wel_jax.cli import main

if __name__ == "__main__":
    main()
