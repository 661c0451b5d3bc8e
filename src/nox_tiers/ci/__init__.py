"""Workflows that follow from the config, the gate that ends them, and the drift checks."""
