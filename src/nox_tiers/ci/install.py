"""Where CI gets nox-tiers: `ci.install`, the lock of its dependencies, and the other pins."""

import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from nox_tiers.config.project import Project
from nox_tiers.system import process
from nox_tiers.system.errors import ConfigError, PrerequisiteError
from nox_tiers.system.git import commit, git, uncommitted
from nox_tiers.system.package import VERSION

LOCK = Path(__file__).with_name("requirements.lock")
"""uv.lock's dependencies and our build backend, with their hashes."""
_REMOTE = re.compile(r"(?:git\+)?(?:https?|ssh)://[^\s\[\]]+")
# SOURCE as `tiers init` writes it into a script, or a requirement among a project's own.
_PIN = re.compile(
    r"""^(?:SOURCE ?= ?["']?|[^#\n]*?["'](?=nox[-_]tiers *@))(?P<pin>[^"'\r\n;]+)""", re.MULTILINE
)


def requirement(project: Project) -> str:
    """`ci.install`, in a form that pip can take neither for an option nor for a name on PyPI."""
    text = (project.config.ci.install or "").strip()
    cause = _why_unreachable(project.root, text)
    if cause:
        raise ConfigError(project.file, "ci.install", cause, _what_to_write(project.root))
    location = _location(text)
    if _REMOTE.fullmatch(location):
        return text
    path = PureWindowsPath(location).as_posix()
    return "." if path == "." else f"./{path}"


def installed_from() -> str:
    """The requirement that installs this very nox-tiers again. It is on no index."""
    recorded = distribution("nox-tiers").read_text("direct_url.json")
    if not recorded:
        raise PrerequisiteError(
            "nox-tiers does not know where it was installed from.",
            "Install it from a path, a wheel file or a git URL.",
        )
    origin = json.loads(recorded)
    url = origin["url"]
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return f"nox-tiers @ {url}"


def can_move(project: Project) -> bool:
    """Whether `ci.install` is a URL with neither a commit nor a hash."""
    location = _location(project.config.ci.install or "")
    is_pinned = re.search(r"@[0-9a-f]{7,}(#|$)|[#&]sha\d+=", location)
    return bool(_REMOTE.fullmatch(location)) and not is_pinned


def disagreeing_pins(project: Project) -> Iterator[str]:
    """A laptop and CI must run the same nox-tiers."""
    pins = []
    if project.config.ci.install:
        pins.append(("ci.install", project.config.ci.install.strip()))
    for file in [*sorted(project.root.glob("scripts/*")), project.root / "pyproject.toml"]:
        if not file.is_file():
            continue
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if "nox-tiers" not in text and "nox_tiers" not in text:
            continue
        for found in _PIN.finditer(text):
            pins.append((file.relative_to(project.root).as_posix(), found["pin"].strip()))
    for place, pin in pins[1:]:
        first_place, first = pins[0]
        if _identity(project.root, pin) != _identity(project.root, first):
            yield (
                f"{place} installs nox-tiers from `{pin}`, and {first_place} from `{first}`.\n"
                "  Make them the same."
            )


def _location(pin: str) -> str:
    return re.sub(r"^nox[-_]tiers *@ *", "", pin.strip())


def _identity(root: Path, pin: str) -> str | Path:
    location = _location(pin)
    if location.startswith("file:"):
        return _path_of(location).resolve()
    if "://" in location:
        return location
    return (root / PureWindowsPath(location).as_posix()).resolve()


def _path_of(url: str) -> Path:
    from urllib.request import url2pathname  # late: it is slow to import

    return Path(url2pathname(urlsplit(url).path))


def _why_unreachable(root: Path, text: str) -> str | None:
    if not text:
        return "is not set, so CI would not know where to get nox-tiers."
    location = _location(text)
    if _REMOTE.fullmatch(location):
        url = urlsplit(location)
        if url.password:
            return "holds a password, which the workflow would publish."
        if re.fullmatch(r"|localhost|127\.[\d.]+", url.hostname or ""):
            return "points at this machine, which CI cannot reach."
        return None
    path = PureWindowsPath(location)  # it reads both kinds of slash, and drives
    place = (root / path.as_posix()).resolve()
    if path.anchor or re.match(r"~|(git\+)?file:", location):
        return f"`{text}` is a path on this machine, which CI cannot reach."
    if ".." in path.parts or not place.is_relative_to(root):
        return f"`{text}` is outside the repository, where CI cannot reach it."
    if not place.exists():
        return f"`{text}` is no URL and no path in the repository; nox-tiers is not on PyPI."
    if place != root and git(root, "check-ignore", "--", path.as_posix()):
        return f"git ignores `{text}`, so CI would not have it."
    return None


def _what_to_write(root: Path) -> str:
    """The value that gives CI the nox-tiers that is running now."""
    try:
        source = installed_from()
    except PrerequisiteError:
        return _setting("nox-tiers @ git+https://HOST/REPOSITORY@COMMIT")
    location = _location(source)
    candidates = [source]
    folder = None
    if re.match(r"(git\+)?file:", location):
        url = re.sub(r"^git\+(.*)@[0-9a-f]+", r"\1", location)
        folder = _path_of(url)
        candidates = _places_of(folder, root)
    for candidate in candidates:
        if not _why_unreachable(root, candidate):
            return _setting(candidate)
    wheel = f"vendor/nox_tiers-{VERSION}-py3-none-any.whl"
    if not folder:
        command = ["pip", "wheel", "--no-deps", "--wheel-dir", "vendor", "URL"]
    elif folder.suffix == ".whl":
        command = ["pip", "download", "--no-deps", "--dest", "vendor", str(folder)]
    else:
        command = ["uv", "build", "--wheel", "--no-create-gitignore", "-o", "vendor", str(folder)]
    return (
        f"CI cannot reach your copy of nox-tiers, so commit a wheel of it:\n"
        f"    {process.quote(command)}\n  {_setting(wheel)}"
    )


def _places_of(folder: Path, root: Path) -> list[str]:
    """Where else a local copy is: in the project, or at the remote that its commit is on."""
    if folder.is_relative_to(root):
        return [folder.relative_to(root).as_posix()]
    if not (folder / ".git").exists() or uncommitted(folder):
        return []
    if not git(folder, "branch", "--remotes", "--list", "origin/*", "--contains", "HEAD"):
        return []
    remote = (git(folder, "remote", "get-url", "origin") or "").strip()
    # A runner has no SSH key.
    remote = re.sub(r"^(?:ssh://)?git@([^:/]+)[:/]", r"https://\1/", remote)
    if not remote.startswith("https://") or "@" in remote:
        return []
    return [f"nox-tiers @ git+{remote}@{commit(folder)}"]


def _setting(value: str) -> str:
    return (
        "Write this under [ci], and give SOURCE the same value in each script that has one:\n"
        f"    install = {json.dumps(value)}"
    )
