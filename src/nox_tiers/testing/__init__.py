"""A kit for people who write tests. Opt in with `pytest_plugins = ["nox_tiers.testing"]`.

PYTEST_DONT_REWRITE: a conftest may import this module before it names it as a plugin.
"""

from nox_tiers.testing.agent_types import AgentType
from nox_tiers.testing.agents import Agent, AgentRun, Hook, McpServer
from nox_tiers.testing.commands import Result
from nox_tiers.testing.fake_process import Call, Reply
from nox_tiers.testing.fakes import Fake
from nox_tiers.testing.github import GitHub, GitHubRepository, GitHubRequest
from nox_tiers.testing.origins import Origin
from nox_tiers.testing.preconditions import Precondition, register_preconditions
from nox_tiers.testing.scenarios import Scenario
from nox_tiers.testing.shapes import assert_shape, key_paths, record_shape
from nox_tiers.testing.trees import Snapshot, write_tree

__all__ = [
    "Agent",
    "AgentRun",
    "AgentType",
    "Call",
    "Fake",
    "GitHub",
    "GitHubRepository",
    "GitHubRequest",
    "Hook",
    "McpServer",
    "Origin",
    "Precondition",
    "Reply",
    "Result",
    "Scenario",
    "Snapshot",
    "assert_shape",
    "key_paths",
    "record_shape",
    "register_preconditions",
    "write_tree",
]

pytest_plugins = ["nox_tiers.testing.fixtures"]
