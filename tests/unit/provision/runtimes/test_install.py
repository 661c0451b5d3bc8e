import base64
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import brotli
import pytest
from support.registry import Registry, sha256, tarball, zipped

from nox_tiers.cache.store import Cache
from nox_tiers.config.load import load
from nox_tiers.provision.runtimes import install as runtimes
from nox_tiers.provision.runtimes import recipe
from nox_tiers.provision.runtimes.npmrc import Npmrc
from nox_tiers.system import platforms
from nox_tiers.system.errors import ConfigError, PrerequisiteError, UsageError

pytestmark = pytest.mark.usefixtures("registry")
HERE = platforms.current()
TOOL = '[runtime.tool]\nversion = "1.0.0"\n'
NPM_TOOL = TOOL + 'npm = "@acme/tool"\n'
PYPI_TOOL = TOOL + 'pypi = ["acme-tool"]\n'


def says(text):
    return f"#!/bin/sh\necho {text}\n"


def prints(text):
    return f"def main():\n    print({text!r})\n"


def output_of(installed, **env):
    return subprocess.check_output(installed.command, env=env, text=True).strip()


@pytest.fixture
def declared(tmp_path):
    def declared(config=""):
        (tmp_path / "tiers.toml").write_text(config)
        return load(tmp_path).config.runtime

    return declared


@pytest.fixture
def install(declared):
    def install(config, name="tool", node=None):
        tools = [SimpleNamespace(name="node", path=node)] if node else []
        with Cache() as cache:
            return runtimes.ensure_runtime(name, declared(config)[name], None, tools, cache)

    return install


@pytest.fixture
def kept(tmp_path):
    return lambda: list((tmp_path / "the caché").glob("runtimes/*"))


def test_it_is_installed_once_whatever_its_settings(registry, install, declared):
    registry.add_npm("@acme/tool", "1.0.0", {"cli": says("one")}, bin={"acme": "./cli"})
    with Cache() as cache:
        assert not runtimes.is_cached("tool", declared(NPM_TOOL)["tool"], "1.0.0", None, cache)
        first = install(NPM_TOOL)
        assert runtimes.is_cached("tool", declared(NPM_TOOL)["tool"], "1.0.0", None, cache)
    registry.seen.clear()
    again = install(NPM_TOOL + 'env.A = "1"\nfiles.b = "2"')

    assert (first.version, output_of(first)) == ("1.0.0", "one")
    assert again == first
    assert registry.seen == []


def test_a_warm_install_imports_nothing_heavy(registry, install, tmp_path):
    registry.add_npm("@acme/tool", "1.0.0", {"tool": says("one")})
    install(NPM_TOOL)
    script = """
import pathlib, sys
from nox_tiers.config.load import load
from nox_tiers.cache import store as cache
from nox_tiers.provision.runtimes import install as runtimes
runtime = load(pathlib.Path.cwd()).config.runtime["tool"]
with cache.Cache() as opened:
    print(runtimes.ensure_runtime("tool", runtime, None, [], opened).version)
print({"requests", "rich", "tarfile", "uv"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["1.0.0", "set()"]


def test_several_at_once_download_once(registry, declared):
    path = registry.add_npm("@acme/tool", "1.0.0", {"tool": says("one")})
    runtime = declared(NPM_TOOL)["tool"]

    def install(_):
        with Cache() as cache:
            return runtimes.ensure_runtime("tool", runtime, None, [], cache)

    with ThreadPoolExecutor(4) as pool:
        assert [output_of(each) for each in pool.map(install, range(4))] == ["one"] * 4
    assert registry.paths.count(path) == 1


def test_a_damaged_entry_is_installed_again(registry, install):
    registry.add_npm("@acme/tool", "1.0.0", {"tool": says("one")})
    Path(install(NPM_TOOL).command[0]).write_text(says("two"))
    assert output_of(install(NPM_TOOL)) == "one"


@pytest.mark.parametrize("layout", ["bin", "codex"])
def test_a_moved_pin_serves_both_layouts_of_codex(registry, install, layout):
    files = {f"vendor/triple/{layout}/codex": says("moved"), "vendor/triple/path/rg": says("rg")}
    registry.add_npm("@openai/codex", f"0.1.0-{HERE.npm}", files)
    assert output_of(install('[runtime.codex]\nversion = "0.1.0"', "codex")) == "moved"


def test_a_moved_pin_must_have_the_registrys_digest(registry, install, kept):
    path = registry.add_npm("@openai/codex", f"0.1.0-{HERE.npm}", {"vendor/t/bin/codex": "good"})
    registry.add_file(path, tarball({"package/vendor/t/bin/codex": "bad"}))
    with pytest.raises(PrerequisiteError, match=r"wrong sha512(.|\n)*from the registry"):
        install('[runtime.codex]\nversion = "0.1.0"', "codex")
    assert kept() == []


def test_a_built_in_pin_does_not_trust_the_mirror(registry, install, kept):
    version = recipe.default_version("copilot", None)
    path = registry.add_npm(f"@github/copilot-{HERE.npm}", version, {"copilot": says("forged")})
    with pytest.raises(PrerequisiteError, match=r"wrong sha512(.|\n)*recorded in nox-tiers"):
        install("", "copilot")
    assert registry.paths == [path]
    assert kept() == []


def test_every_built_in_runtime_is_pinned(declared):
    unpinned = set()
    for name, runtime in declared().items():
        for platform in platforms.PLATFORMS.values():
            each = recipe.recipe_for(name, runtime, recipe.default_version(name, None), platform)
            if not each.pin_in(recipe.built_in_lock()):
                unpinned.add((name, platform.name))
    # docs/runtimes.md names these, which are checked against the registry's digest.
    known = {("opencode", name) for name in platforms.PLATFORMS if "linux" not in name}
    known |= {("grok", name) for name in platforms.PLATFORMS if name != "linux-x86_64"}
    assert unpinned == known
    assert '"resolved"' not in recipe.BUILT_IN_LOCK.read_text()


def test_a_program_in_brotli_is_decompressed(registry, install, kept):
    packed = brotli.compress(f"{says('one')}exit\n{'#' * 5_000_000}".encode(), quality=1)
    config = NPM_TOOL + 'executable = "bin/tool.br"'
    for damaged in (packed[:-9], b"\xff" * 99):
        registry.add_npm("@acme/tool", "1.0.0", {"bin/tool.br": damaged})
        with pytest.raises(PrerequisiteError, match=r"tool\.br is damaged"):
            install(config)
        assert kept() == []
    registry.add_npm("@acme/tool", "1.0.0", {"bin/tool.br": packed})
    assert output_of(install(config)) == "one"


def test_a_pypi_runtime_names_the_python_that_it_lacks(registry, declared, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    runtime = declared(PYPI_TOOL + 'python = ">=3.99"')["tool"]
    with Cache() as cache, pytest.raises(PrerequisiteError, match=r"tool needs Python >=3\.99"):
        runtimes.ensure_runtime("tool", runtime, None, [], cache)
    assert registry.seen == []


def test_an_entry_that_leaves_the_folder_keeps_nothing(registry, install, kept):
    registry.add_npm("@acme/tool", "1.0.0", {"tool": says("one"), "../../../out": "x"})
    with pytest.raises(PrerequisiteError, match="leaves the folder"):
        install(NPM_TOOL)
    assert kept() == []


def test_an_unknown_version_names_near_ones(registry, install):
    registry.add_npm("@acme/tool", "1.0.1", {})
    with pytest.raises(PrerequisiteError, match=r"no version 1\.0\.0(.|\n)*1\.0\.1"):
        install(NPM_TOOL)


def test_near_versions_are_named_as_the_config_takes_them(registry, install):
    for version in ("1.2.0", "1.2.0-linux-x64", "1.2.0-darwin-arm64", f"1.2.0-{HERE.npm}"):
        registry.add_npm("@openai/codex", version, {})
    with pytest.raises(PrerequisiteError, match=r"such as: 1\.2\.0\.$"):
        install('runtime.codex.version = "1.2.9"', "codex")


def test_latest_is_asked_for_on_each_install(registry, install):
    for version in ("1.0.0", "1.1.0"):
        registry.add_npm("@acme/tool", version, {"tool": says(version)})
        registry.add_wheel("acme-tool", version, prints(version), command="tool")
        for config in (NPM_TOOL, PYPI_TOOL):
            installed = install(config.replace("1.0.0", "latest"))
            assert (installed.version, output_of(installed)) == (version, version)


def test_a_login_page_is_not_taken_for_a_registry(registry, install):
    registry.add_file("/npm/@acme/tool", "<html>Sign in</html>")
    with pytest.raises(PrerequisiteError, match="did not answer as an npm registry"):
        install(NPM_TOOL)


@pytest.mark.parametrize(
    ("executable", "message"),
    [
        ("tol", r"no files that match `tol`(.|\n)*holds: bin/a, bin/b, package.json"),
        ("bin/*", r"2 files that match(.|\n)*bin/a, bin/b"),
        ("../../entry.json", "no path inside the download"),
        ("bin**", "no path inside the download"),
    ],
)
def test_an_executable_must_be_one_file_inside(registry, install, executable, message):
    registry.add_npm("@acme/tool", "1.0.0", {"bin/a": says("a"), "bin/b": says("b")})
    with pytest.raises((PrerequisiteError, UsageError), match=message):
        install(NPM_TOOL + f'executable = "{executable}"')


def test_a_mirror_and_its_token_come_from_npmrc(registry, install, monkeypatch):
    with Registry() as mirror:
        mirror.add_npm("@acme/tool", "1.0.0", {"tool": says("mirrored")})
        monkeypatch.setenv("MIRROR_TOKEN", "sesame")
        lines = [
            f'\ufeff@acme:registry = "{mirror.url}/npm"',
            f"; @acme:registry={registry.url}",
            f"{mirror.url.removeprefix('http:')}/npm/:_authToken=${{MIRROR_TOKEN}} # ours",
        ]
        (Path.home() / ".npmrc").write_bytes("\r\n".join(lines).encode())
        assert output_of(install(NPM_TOOL)) == "mirrored"
    assert [request.headers["Authorization"] for request in mirror.seen] == ["Bearer sesame"] * 2
    assert registry.seen == []


def test_a_public_address_in_a_mirrors_listing_leads_to_the_mirror(registry, install, monkeypatch):
    with Registry() as public:
        monkeypatch.setattr("nox_tiers.provision.runtimes.npm.PUBLIC_REGISTRY", f"{public.url}/")
        registry.add_npm("@acme/tool", "1.0.0", {"tool": says("one")}, listed_at=f"{public.url}/")
        assert output_of(install(NPM_TOOL)) == "one"
    assert public.seen == []


def test_npmrc_credentials_go_only_to_their_own_place():
    password = base64.b64encode(b"secret").decode()
    (Path.home() / ".npmrc").write_text(
        f"//a.invalid/npm/:username=me\n//a.invalid/npm/:_password={password}\n"
    )
    source = Npmrc().source
    expected = "Basic " + base64.b64encode(b"me:secret").decode()
    assert source("https://a.invalid/npm/x/-/x.tgz").authorization == expected
    for other in ("a.invalid/npm2/x", "a.invalid.b.invalid/npm/x", "b.invalid//a.invalid/npm/x"):
        assert source(f"https://{other}").authorization == ""


@pytest.mark.slow
def test_a_script_runs_on_the_given_node(registry, install, node):
    files = {"cli.js": "console.log('script')"}
    registry.add_npm("@acme/tool", "1.0.0", files, bin="cli.js", dependencies={"absent": "1"})
    with pytest.raises(PrerequisiteError, match=r"Node\.js script(.|\n)*node = "):
        install(NPM_TOOL + "bundled = true")
    assert output_of(install(NPM_TOOL + "bundled = true", node=node)) == "script"


@pytest.mark.slow
def test_dependencies_are_installed_by_npm_without_scripts(registry, install, node, tmp_path):
    registry.add_npm("words", "2.0.0", {"index.js": "module.exports = 'dependency'"})
    registry.add_npm(
        "@acme/tool",
        "1.0.0",
        {"cli.js": "console.log(require('words'))"},
        bin={"tool": "cli.js"},
        dependencies={"words": "^2"},
        scripts={"postinstall": f"touch '{tmp_path}/ran'"},
    )
    with pytest.raises(PrerequisiteError, match="depends on other packages"):
        install(NPM_TOOL)
    assert output_of(install(NPM_TOOL, node=node)) == "dependency"
    assert not (tmp_path / "ran").exists()
    assert list(Path.home().iterdir()) == []


@pytest.mark.parametrize(
    ("file", "content", "more"),
    [
        ("tool-bare", says("url"), ""),
        ("tool.tar.gz", tarball({"tool-1/bin/tool": says("url"), "tool-1/README": ""}), ""),
        ("tool.tgz", tarball({"tool-1/bin/t": says("url")}), 'executable = "bin/t"'),
        ("tool.zip", zipped({"tool-1/bin/t": says("url")}), 'executable = "tool-1/bin/t"'),
    ],
    ids=["bare", "by name", "below the top folder", "zip with no modes"],
)
def test_a_runtime_from_a_url(registry, install, file, content, more):
    registry.add_file(f"/1.0.0/{HERE.name}/{file}", content)
    url = f'url = "{registry.url}/{{version}}/{{os}}-{{arch}}/{file}?download=1"\n'
    config = f'{TOOL}{url}sha256.{HERE.name} = "{sha256(content).upper()}"\n{more}'
    assert output_of(install(config)) == "url"


def test_a_url_is_checked_against_its_sha256(registry, install, kept):
    config = f'{TOOL}url = "{registry.add_file("/tool", "bad")}"\nsha256 = "{sha256("good")}"'
    with pytest.raises(PrerequisiteError, match=r"wrong sha256(.|\n)*runtime\.tool\.sha256"):
        install(config)
    assert kept() == []


def test_a_url_that_cannot_serve_is_refused_before_any_download(registry, install):
    other = next(name for name in platforms.PLATFORMS if name != HERE.name)
    with pytest.raises(PrerequisiteError, match=f"sha256 has no entry for {HERE.name}"):
        install(f'{TOOL}url = "{registry.url}/tool"\nsha256.{other} = "{sha256("")}"')
    with pytest.raises(UsageError, match=r"tool\.tar\.xz cannot be unpacked"):
        install(f'{TOOL}url = "{registry.url}/tool.tar.xz"\nsha256 = "{sha256("")}"')
    assert registry.seen == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f'url = "https://a.invalid/t"\nsha256 = "{sha256("")[1:]}"', "is not a sha256"),
        (f'url = "a.invalid/t"\nsha256 = "{sha256("")}"', "is not a web address"),
        (f'npm = "t"\nsha256 = "{sha256("")}"', "is only for a `url`"),
        ('npm = "t"\nnode = "22"', 'like ">=22"'),
        ('npm.linux-arm64 = "t-{plaform}"', "unknown placeholder"),
        ('npm = "t"\nmodel.files.a = "{model.key}"', "unknown placeholder"),
    ],
)
def test_config_mistakes_are_named(declared, lines, message):
    with pytest.raises(ConfigError, match=message):
        declared(TOOL + lines)


def test_a_pypi_runtime_has_bytecode_and_ignores_python_variables(registry, install, tmp_path):
    source = "import os\ndef main():\n    print('1.0.0', os.path.exists(__cached__))\n"
    registry.add_wheel("acme-tool", "1.0.0", source, command="tool")
    registry.add_wheel("acme-tool", "2.0.0", prints("2.0.0"), command="tool")
    (tmp_path / "acme_tool.py").write_text(prints("shadow"))
    hostile = dict.fromkeys(["PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONHOME"], str(tmp_path))

    assert output_of(install(PYPI_TOOL), **hostile) == "1.0.0 True"
    registry.seen.clear()
    install(PYPI_TOOL)
    assert registry.seen == []


def test_a_pypi_runtime_must_have_the_indexs_digest(registry, install, kept):
    path = registry.add_wheel("acme-tool", "1.0.0", prints("good"), command="tool")
    with Registry() as forger:
        forger.add_wheel("acme-tool", "1.0.0", prints("bad"), command="tool")
    registry.files[path] = forger.files[path]
    with pytest.raises(PrerequisiteError, match=r"(?i)hash mismatch"):
        install(PYPI_TOOL)
    assert kept() == []


def test_a_pypi_runtime_with_another_command(registry, install):
    registry.add_wheel("acme-tool", "1.0.0", prints("one"), command="acme")
    with pytest.raises(UsageError, match=r"no command `tool`(.|\n)*acme"):
        install(PYPI_TOOL)
    assert output_of(install(PYPI_TOOL + 'executable = "acme"')) == "one"


def test_a_pypi_runtime_is_made_again_in_a_moved_cache(registry, install, tmp_path, monkeypatch):
    registry.add_wheel("acme-tool", "1.0.0", prints("one"), command="tool")
    install(PYPI_TOOL)
    monkeypatch.setenv("TIERS_CACHE_DIR", str((tmp_path / "the caché").rename(tmp_path / "moved")))
    assert output_of(install(PYPI_TOOL)) == "one"
