"""The AI runtimes: their recipes, versions and installation."""
