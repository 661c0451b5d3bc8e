"""What nox-tiers adds to an environment, whose Python and pytest may be older than ours."""
