"""What every command with a config starts with. It imports no reader, so that a sweep is quick."""

from wel_jax.config.plan import Plan
from wel_jax.runtime import devices, hosts


def start_devices(plan: Plan) -> None:
    """Join the other hosts, if there are any, and say which devices are used."""
    hosts.join(**vars(plan.hosts))
    devices.announce(plan.require_accelerator)
