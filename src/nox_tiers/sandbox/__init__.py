"""Where a tier runs: its home, its variables, its network and its processes."""
