"""The pytest plugin of `--affected`."""
