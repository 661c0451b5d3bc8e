Feature: An issue becomes one pull request

  Background:
    Given issue 7 is "Fix the greeting"

  Scenario: The agent's change is pushed and proposed
    Given the agent writes "Hello" to greeting.txt
    When autofix runs for issue 7
    Then branch fix-7 holds "Hello" in greeting.txt
    And the only pull request is "Fix the greeting"

  Scenario: The agent gives up
    Given the agent gives up
    Then autofix refuses issue 7 with "the agent gave up"
    And nothing is pushed or proposed

  Scenario: GitHub fails after the push
    Given the agent writes "Hello" to greeting.txt
    And the next "pr create" fails with "HTTP 502"
    When autofix fails for issue 7 with "HTTP 502"
    And autofix runs for issue 7
    Then the only pull request is "Fix the greeting"
    And the agent ran once

  Scenario: A stale list hides the pull request
    Given the agent writes "Hello" to greeting.txt
    When autofix runs for issue 7
    And the next "pr list" is stale
    Then autofix refuses issue 7 with "already exists"
    And the only pull request is "Fix the greeting"
