"""Command tiers for the tests of a Go module, a Cargo package and a Node.js package."""

import json
from collections.abc import Collection
from pathlib import Path

from nox_tiers.config.merge import Raw
from nox_tiers.system.errors import UsageError

# By lock file: the package manager, and its command that installs exactly what is locked.
_NODE_INSTALLS = {
    "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile", "--store-dir={cache}/pnpm"],
    "yarn.lock": ["yarn", "install", "--frozen-lockfile"],
    "package-lock.json": ["npm", "ci"],
    "npm-shrinkwrap.json": ["npm", "ci"],
}


def command_tiers(root: Path, files: Collection[str]) -> dict[str, Raw]:
    found = {"go": _go(files), "cargo": _cargo(root, files), "node": _node(root, files)}
    return {name: tier for name, tier in found.items() if tier}


def _go(files: Collection[str]) -> Raw:
    if "go.mod" not in files or not any(name.endswith("_test.go") for name in files):
        return {}
    return {
        "description": "The Go module's tests",
        "command": ["go", "test", "-count=1", "./..."],  # without -count, Go repeats old results
        "fetch": [["go", "mod", "download"]],
        "tools": ["go"],
        "env.GOCACHE": "{cache}/go",
        "env.GOMODCACHE": "{cache}/mod",
        "env.GOFLAGS": "-modcacherw",  # or the cache could not be pruned
    }


def _cargo(root: Path, files: Collection[str]) -> Raw:
    sources = (root / name for name in files if name.endswith(".rs"))
    if "Cargo.toml" not in files or not any(map(_has_rust_tests, sources)):
        return {}
    return {
        "description": "The Cargo workspace's tests",
        "command": ["cargo", "test", "--workspace", "--offline"],
        "fetch": [["cargo", "fetch", "--locked"] if "Cargo.lock" in files else ["cargo", "fetch"]],
        "tools": ["cargo", "rustc", "cc"],
        "env.CARGO_HOME": "{cache}/cargo",
        "env.CARGO_TARGET_DIR": "{cache}/target",
    }


def _has_rust_tests(file: Path) -> bool:
    """`cargo test` passes where there is no test. Examples in doc comments are tests too."""
    text = file.read_bytes() if file.is_file() else b""
    return any(sign in text for sign in (b"test]", b"#[cfg(test)", b"/// ```", b"//! ```"))


def _node(root: Path, files: Collection[str]) -> Raw:
    if "package.json" not in files:
        return {}
    try:
        script = json.loads((root / "package.json").read_bytes()).get("scripts", {}).get("test")
    except (ValueError, AttributeError) as error:
        raise UsageError(f"package.json cannot be read: {error}.", "Correct it first.") from None
    if not script or "no test specified" in str(script):  # what `npm init` writes
        return {}
    locked = (command for name, command in _NODE_INSTALLS.items() if name in files)
    install = next(locked, ["npm", "install", "--no-package-lock"])
    return {
        "description": "The `test` script of package.json",
        "command": [install[0], "test"],
        "fetch": [install],
        "tools": ["node", install[0]],
        "env.NPM_CONFIG_CACHE": "{cache}/npm",
        "env.COREPACK_HOME": "{cache}/corepack",
    }
