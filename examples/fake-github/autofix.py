"""Turn an issue into a pull request: `autofix.py NUMBER`, in a clone. Safe to run again."""

import json
import subprocess
import sys
from shutil import which


def run(program, *arguments):
    done = subprocess.run([which(program) or program, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"autofix: {program} failed: {done.stderr.strip()}")
    return done.stdout


def ask_agent(prompt):
    lines = run("claude", "-p", prompt, "--output-format", "stream-json", "--verbose")
    result = next(e for e in map(json.loads, lines.splitlines()) if e["type"] == "result")
    if result["is_error"]:
        sys.exit(f"autofix: the agent gave up: {result['result']}")
    return f"{result['result']}\n\nCost: ${result['total_cost_usd']:.2f}"


def fix(number):
    branch = f"fix-{number}"
    if opened := json.loads(run("gh", "pr", "list", "--head", branch, "--json", "url")):
        return opened[0]["url"]
    issue = json.loads(run("gh", "issue", "view", number, "--json", "title"))
    if not run("git", "ls-remote", "origin", branch):
        summary = ask_agent(f"Fix this issue: {issue['title']}")
        run("git", "switch", "--create", branch)
        run("git", "add", "--all")
        run("git", "commit", "--message", issue["title"], "--message", summary)
        run("git", "push", "origin", branch)
    return run("gh", "pr", "create", "--head", branch, "--title", issue["title"], "--fill").strip()


if __name__ == "__main__":
    print(fix(sys.argv[1]))
