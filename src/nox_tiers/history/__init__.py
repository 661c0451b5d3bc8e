"""Past runs: their evidence, their reports, and what later runs want to know of them."""
