"""Which binary is tested, and what `build` writes."""

import hashlib
import json
import os
import shutil
import tarfile

import pytest
from support.project import alive, eventually, posix_only
from support.tool import BUILD, DIST, builds, edit_tool, make_tool

pytestmark = [posix_only, pytest.mark.long]


@pytest.fixture
def tool(project):
    make_tool(project)
    return project


def used(project, *options, **keywords):
    """What the tested binary printed, and where it came from."""
    output = project.tiers("run", "t", *options, **keywords)
    printed = next(line for line in output.splitlines() if line.startswith("tool "))
    return printed.split()[1], project.report()["binary"]["origin"]


def foreign(project, name=f"{DIST}/tool"):
    return project.write(name, "#!/bin/sh\necho tool foreign\n")


def test_an_edit_rebuilds_and_its_revert_does_not(tool):
    assert used(tool) == ("one", "built")
    edit_tool(tool, "two")
    assert used(tool) == ("two", "built")
    edit_tool(tool, "one")
    tool.write("README.md")
    assert used(tool) == ("one", "cache")
    assert builds(tool) == 2
    assert used(tool, "--rebuild") == ("one", "built")


@pytest.mark.parametrize("command", [("run", "t"), ("build",)])
def test_a_run_tests_the_stamp_of_its_own_commit(tool, command):
    first = tool.git("rev-parse", "HEAD")
    tool.tiers(*command)
    second = tool.commit()
    assert f"tool one {second[:7]}" in tool.tiers("run", "t")
    assert tool.report()["binary"]["stamp"] == second
    tool.git("checkout", "-q", first)
    assert f"tool one {first[:7]}" in tool.tiers("run", "t")
    assert builds(tool) == 2


def test_build_writes_dist_for_this_commit_and_touches_nothing_else(tool):
    tool.tiers("run", "t")
    commit, mine = tool.commit(), tool.write("dist/mine.whl")
    tool.nox("-s", "build")
    folder, archive = tool.root / DIST, tool.root / f"{DIST}.tar.gz"
    assert commit[:7] in tool.run(str(folder / "tool")).stdout
    assert mine.exists()
    assert tool.git("status", "--short") == ""
    for checksum, file in ((f"{folder}.sha256", folder / "tool"), (f"{archive}.sha256", archive)):
        recorded = (tool.root / checksum).read_text().split()[0]
        assert recorded == hashlib.sha256(file.read_bytes()).hexdigest()
    with tarfile.open(archive) as packed:
        assert packed.getmember(f"{folder.name}/tool").mode & 0o111
        assert packed.getmember(f"{folder.name}/tool.link").issym()
    assert used(tool) == ("one", "dist")
    assert tool.report()["binary"]["verified"]


def test_build_may_keep_an_earlier_stamp_and_its_receipt_says_so(tool):
    first = tool.git("rev-parse", "HEAD")
    tool.tiers("build")
    tool.commit()
    tool.tiers("build", "--any-stamp")
    assert used(tool) == used(tool, env={"CI": "true"}) == ("one", "dist")
    assert (builds(tool), tool.report()["binary"]["stamp"]) == (1, first)


@pytest.mark.parametrize("file", ["tiers.toml", "pyproject.toml"])
def test_an_edit_to_a_tiers_config_does_not_rebuild(project, file):
    project.own_cache()
    prefix = "tool.tiers." if file == "pyproject.toml" else ""
    config = f"""
        {prefix}binary = {{ name = "tool", build = ["cp", "tool.sh", "{{binary}}"] }}
        {prefix}tier.t = {{ binary = "built", command = ["tool"], timeout = "1m" }}
    """
    project.write(file, config)
    project.write("tool.sh", "#!/bin/sh\necho tool one")
    assert used(project) == ("one", "built")
    project.write(file, config.replace("1m", "2m"))
    project.commit()
    assert used(project) == ("one", "cache")
    project.write("anything.h")
    assert used(project) == ("one", "built")


def test_a_build_that_asks_git_follows_its_tags(project):
    project.own_cache()
    project.write("make.sh", 'printf "#!/bin/sh\\necho tool $(git describe --tags)" > "$1"')
    project.write(".gitignore", "dist/\n__pycache__/")
    project.config(
        'binary = { name = "tool", build = ["sh", "make.sh", "{binary}"] }\n'
        'tier.t = { binary = "built", command = ["tool"] }'
    )
    project.commit()
    project.git("tag", "v1")
    project.tiers("build")
    project.git("tag", "-am", "Release", "v2")
    assert used(project, env={"CI": "true"}) == ("v2", "built")
    second = project.commit()
    assert used(project) == (f"v2-1-g{second[:7]}", "built")
    project.tiers("build")
    assert project.run(project.root / DIST / "tool").stdout.startswith("tool v2-1-g")


def test_the_keychain_is_lent_only_to_a_build_that_asks(tool):
    home = tool.write("../home/Library/Keychains/login.keychain-db", "identity").parents[2]
    tool.write("build.sh", BUILD + "cat ~/Library/Keychains/login.keychain-db")
    tool.tiers("build", env={"HOME": home}, code=3)
    config = (tool.root / "tiers.toml").read_text()
    tool.config(config.replace("[binary]", "[binary]\nkeychain = true"))
    tool.tiers("build", env={"HOME": home})
    assert (home / "Library/Keychains/login.keychain-db").exists()


def test_a_build_that_does_not_start_is_kept(tool):
    tool.write("src/tool.sh", "#!/bin/sh\necho UNSTAMPED; exit 1")
    kept = tool.tiers("build", code=3).partition("It is kept in ")[2].splitlines()[0]
    tool.run(f"{kept}/tool", code=1)


def test_a_failed_build_shows_its_log_and_leaves_the_last_one_whole(tool):
    tool.tiers("build")
    before = {path: path.read_bytes() for path in tool.root.glob("dist/**/*") if path.is_file()}
    tool.write("build.sh", BUILD + "echo the compiler is sad; exit 1")
    assert "the compiler is sad" in tool.tiers("build", code=3)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("ci", ["", "true"])
def test_a_stale_or_altered_dist_is_passed_over(tool, ci):
    tool.tiers("build")
    edit_tool(tool, "two")
    assert used(tool, env={"CI": ci}) == ("two", "built")
    edit_tool(tool, "one")
    tool.write(f"{DIST}/tool.dat", "altered")
    assert used(tool, env={"CI": ci}) == ("one", "cache")


def test_dist_with_no_receipt_is_used_in_ci_or_if_newer_and_is_unverified(tool):
    binary = foreign(tool)
    os.utime(binary, (2**31 - 1, 2**31 - 1))
    assert used(tool) == ("foreign", "dist")
    os.utime(binary, (1, 1))
    assert used(tool) == ("one", "built")
    binary.chmod(0o644)  # as a downloaded artifact has it
    assert "unverified" in tool.tiers("run", "t", env={"CI": "true"})
    assert tool.report()["binary"]["origin"] == "dist"


def test_dist_with_a_wrong_checksum_or_that_does_not_start_is_an_error(tool):
    foreign(tool)
    checksum = tool.write(f"{DIST}.sha256", "0" * 64)
    assert "Wrong checksum" in tool.tiers("run", "t", env={"CI": "true"}, code=3)
    checksum.unlink()
    tool.write(f"{DIST}/tool", "#!/bin/sh\necho no module named x; exit 1")
    assert "no module named x" in tool.tiers("run", "t", env={"CI": "true"}, code=3)


def test_an_archive_that_travelled_alone_is_unpacked(tool):
    tool.tiers("build")
    shutil.rmtree(tool.root / DIST)
    shutil.rmtree(tool.env["TIERS_CACHE_DIR"])
    assert used(tool, env={"CI": "true"}) == ("one", "dist")
    assert (builds(tool), tool.report()["binary"]["verified"]) == (1, True)


def test_a_named_binary_wins_and_a_bad_name_is_never_a_fallback(tool):
    other = foreign(tool, "elsewhere/other")
    assert used(tool, env={"TOOL": other}) == ("foreign", "variable")
    assert used(tool, "--binary", "elsewhere/other", env={"TOOL": ""}) == ("foreign", "option")
    for value, cause in (
        ("", "is empty"),
        ("nowhere", "not exist"),
        ("build.sh", "not executable"),
    ):
        assert cause in tool.tiers("run", "t", env={"TOOL": value}, code=3)
    tool.write("tasks.py", "from nox_tiers.tasks import namespace")
    assert "is empty" in tool.run("invoke", "run", "t", "--binary", "", code=3).stdout
    assert builds(tool) == 0


def test_path_is_searched_only_where_there_is_no_source(tool):
    path = {"PATH": f"{foreign(tool, 'global/tool').parent}:{os.environ['PATH']}"}
    assert used(tool, env=path) == ("one", "built")
    tool.config('binary.name = "tool"\ntier.t = { binary = "built", command = ["tool"] }')
    assert used(tool, env=path) == ("foreign", "path")
    assert "nor on PATH" in tool.tiers("run", "t", code=3)


def test_a_build_sees_neither_the_callers_secrets_nor_their_home(tool):
    tool.write("build.sh", BUILD + 'touch ~/built; test -z "$GITHUB_TOKEN"')
    tool.tiers("build", env={"GITHUB_TOKEN": "hush-hush", "HOME": tool.temp})
    assert list(tool.temp.iterdir()) == []


def test_a_build_whose_inputs_changed_under_it_is_not_kept(tool):
    config = (tool.root / "tiers.toml").read_text()
    tool.config(config.replace('inputs = ["src", "build.sh"]', ""))
    hold = tool.write("../builds.hold")
    running = tool.start("tiers", "run", "t")
    eventually(lambda: builds(tool))
    edit_tool(tool, "two")
    hold.unlink()
    assert "An input changed during the build" in tool.finish(running, code=3).stdout


def test_a_build_shows_no_password_and_leaves_no_daemon(tool):
    daemon = f"sh -c 'sleep 600; : {tool.temp.name}-daemon' &"
    tool.write("build.sh", f"{daemon}\necho $PIP_INDEX_URL $GOPROXY; exit 1")
    urls = {
        "PIP_INDEX_URL": "https://me:hush-hush@a.invalid",
        "GOPROXY": "https://a-long-token@b.invalid",
    }
    assert "https://me:***@a.invalid https://***@b.invalid" in tool.tiers("build", env=urls, code=3)
    assert not alive(f"{tool.temp.name}-daemon")


def test_the_environment_is_made_while_the_build_goes_on(project):
    make_tool(project, "python.deps = []")
    hold = project.write("../builds.hold")
    running = project.start("tiers", "run", "t")
    eventually(lambda: list(project.root.parent.glob("cache/environments/*/entry.json")))
    hold.unlink()
    assert "tool one" in project.finish(running).stdout


SIGN = """
    sign = ["sh", "sign.sh", "{binary}"]
    [ci]
    sign-secrets = ["SIGNING_KEY"]
    [tier.t]"""


@pytest.fixture
def signed_tool(tool):
    tool.config((tool.root / "tiers.toml").read_text().replace("[tier.t]", SIGN))
    tool.write("sign.sh", 'test "$SIGNING_KEY" = hush-hush-hush && echo "# signed" >> "$1"')
    tool.write("build.sh", BUILD + 'test -z "$SIGNING_KEY"')
    return tool


def is_signed(project):
    return json.loads((project.root / f"{DIST}.receipt.json").read_bytes())["signed"]


def test_the_signed_bytes_are_archived_and_tested_and_only_sign_gets_the_key(signed_tool):
    tool = signed_tool
    tool.tiers("build", "--require-signature", env={"SIGNING_KEY": "hush-hush-hush"})
    assert is_signed(tool)
    shutil.rmtree(tool.root / DIST)
    assert used(tool, env={"CI": "true"}) == ("one", "dist")
    assert (tool.root / DIST / "tool").read_text().endswith("# signed\n")

    assert "unsigned, because `binary.sign` lacks SIGNING_KEY" in tool.tiers("build")
    assert not is_signed(tool)
    assert "signed" not in (tool.root / DIST / "tool").read_text()
    assert builds(tool) == 1


def test_a_missing_or_failed_signature_writes_nothing_and_shows_no_key(signed_tool):
    tool = signed_tool
    assert "must be signed" in tool.tiers("build", "--require-signature", code=3)
    tool.write("sign.sh", 'echo "refused $SIGNING_KEY"; exit 1')
    assert "refused ***" in tool.tiers("build", env={"SIGNING_KEY": "hush-hush-hush"}, code=3)
    assert not list(tool.root.glob("dist/*"))


def test_a_worktree_shares_a_build_unless_that_names_its_checkout(project):
    project.own_cache()
    project.write("make.sh", 'cp word.sh "$1"')
    project.write("word.sh", "#!/bin/sh\necho tool one")
    project.config(
        'binary = { name = "tool", build = ["sh", "make.sh", "{binary}"], inputs = ["make.sh"] }\n'
        'tier.t = { binary = "built", command = ["tool"] }'
    )
    project.commit()
    second = project.root.with_name("second")
    project.git("worktree", "add", "-q", second)
    project.tiers("run", "t")
    assert "from the cache" in project.tiers("run", "t", cwd=second)

    for root in (project.root, second):
        project.write(root / "make.sh", 'printf "#!/bin/sh\\nexec $PWD/word.sh" > "$1"')
        project.write(root / "word.sh", f"#!/bin/sh\necho tool of {root.name}")
        assert f"tool of {root.name}" in project.tiers("run", "t", cwd=root)
    assert used(project)[1] == "cache"


def test_an_ignored_file_counts_for_a_command_and_its_own_output_does_not(project):
    project.own_cache()
    project.write("make.sh", 'cp local/word.sh "$1"; echo $$ > local/object.o')
    project.write("local/word.sh", "#!/bin/sh\necho tool one")
    project.write(".gitignore", "local/\ndist/")
    project.config(
        'binary = { name = "tool", build = ["sh", "make.sh", "{binary}"] }\n'
        'tier.t = { binary = "built", command = ["tool"] }'
    )
    project.commit()
    assert used(project) == ("one", "built")
    assert used(project) == ("one", "cache")
    project.tiers("build")
    project.write("local/word.sh", "#!/bin/sh\necho tool two")
    assert used(project) == ("two", "built")
