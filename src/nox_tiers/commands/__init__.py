"""What each `tiers` command does. Each returns its exit code."""
