import sys

pytest_plugins = ["nox_tiers.testing"]


def test_a_clone_needs_no_network(scenario):
    scenario.run("git", "clone", "https://github.com/acme/greeter")

    assert scenario.read("greeter/greeting.txt") == "Hello\n"


def test_a_cut_download_is_tried_again(scenario, github, pytestconfig):
    tool = github.add("acme/tool", {"README.md": "A tool\n"})
    tool.release("v1.0", {"tool.txt": "The first release\n"})
    github.cut("release-assets.githubusercontent.com/acme/tool/")

    scenario.run(sys.executable, pytestconfig.rootpath / "download.py", "acme/tool")

    assert scenario.read("tool.txt") == "The first release\n"
    assert len(github.requests("acme/tool/releases/download/")) == 2
