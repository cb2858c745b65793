"""Download the datasets of the Le-Wi-Di shared tasks, and load them as `Annotations`."""
