"""Setting a project up: what `tiers init` proposes and writes."""
