"""The machine: devices, hosts, safe writes, fingerprints and progress."""
