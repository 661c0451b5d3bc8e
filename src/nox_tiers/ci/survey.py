"""The earlier names of collect.py, until init/ has switched."""

from nox_tiers.ci.collect import Question, Tests, cause_of, is_within
from nox_tiers.ci.collect import ask_pytest as survey

__all__ = ["Question", "Tests", "cause_of", "is_within", "survey"]
