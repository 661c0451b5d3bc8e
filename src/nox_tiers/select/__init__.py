"""Which tests a run executes. Each shortcut returns a `Selection`."""
