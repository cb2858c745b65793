from wel_jax.data.builders import load_dataset
def load(section): return load_dataset(section.name)
