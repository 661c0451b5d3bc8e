"""Reading `tiers.toml`: its schema, its layers, and the checks on them."""
