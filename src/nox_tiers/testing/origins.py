"""Git repositories that stand in for remote ones."""

from collections.abc import MutableMapping
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from nox_tiers.github import URL_VARIABLE
from nox_tiers.github.git import EXECUTABLE, FILE, FIRST_COMMIT_TIME, Change, Git, GitError
from nox_tiers.system.errors import UsageError
from nox_tiers.testing.trees import Files


class Origin:
    """A bare repository. The same calls give the same commit ids on every machine."""

    def __init__(self, path: Path, url: str, default_branch: str = "main") -> None:
        self.url = url
        self.path = path
        self._default_branch = default_branch
        self._git = Git(path)
        self._commits = 0

    @property
    def head(self) -> str:
        return self.git("rev-parse", self._default_branch)

    def commit(self, contents: Files, message: str = "Change files", branch: str = "") -> str:
        """Commit on top of `branch`, which starts from the default branch if it is new."""
        branch = branch or self._default_branch
        parent = self._git.find(f"refs/heads/{branch}") or self._git.find("HEAD")
        modes = {each.path: each.mode for each in self._git.entries("-r", parent)} if parent else {}
        changes = []
        for name, content in contents.items():
            path = str(PurePosixPath(name))
            data = content.encode() if isinstance(content, str) else content
            changes.append(
                Change(path, data, EXECUTABLE if modes.get(path) == EXECUTABLE else FILE)
            )
        self._commits += 1
        return self._git.commit(branch, parent, changes, message, FIRST_COMMIT_TIME + self._commits)

    def tag(self, name: str, commit: str = "HEAD") -> None:
        """Make a tag, or move it."""
        self.git("tag", "--force", name, commit)

    def git(self, *args: str) -> str:
        """The output of any git command, run in the bare repository."""
        __tracebackhide__ = True
        try:
            return self._git.text(*args)
        except GitError as error:
            raise AssertionError(f"git failed in the origin of {self.url}.\n{error}") from None


def local_origin(folder: Path, url: str, env: MutableMapping[str, str]) -> Origin:
    """Create one under `folder`, and add the rewriting of `url`'s host to `env`."""
    host, name = _locate(url)
    served = folder / host.replace(":", "_")
    path = served / f"{name}.git"
    if path.exists():
        raise UsageError(f"{url} already has an origin.", "Add to it with its `commit`.")
    if not served.exists():
        _rewrite(env, host, served)
    Git.create(path)
    return Origin(path, url)


def _locate(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    name = parts.path.strip("/").removesuffix(".git")
    if parts.scheme != "https" or not parts.netloc or not name or ".." in name.split("/"):
        raise UsageError(
            f"{url!r} is not the HTTPS address of a repository.",
            "Write it like https://git.example.invalid/team/tool. Its SSH forms then work too.",
        )
    return parts.netloc, name


def _rewrite(env: MutableMapping[str, str], host: str, served: Path) -> None:
    """Serve the whole host from a folder. git matches by prefix, so a rule for one repository
    would also capture those with longer names."""
    for prefix in (f"https://{host}/", f"ssh://git@{host}/", f"git@{host}:"):
        slot = int(env.get("GIT_CONFIG_COUNT", "0"))
        env[f"GIT_CONFIG_KEY_{slot}"] = f"url.{served.as_uri()}/.insteadOf"
        env[f"GIT_CONFIG_VALUE_{slot}"] = prefix
        env["GIT_CONFIG_COUNT"] = str(slot + 1)
    # Any other host is refused at once. The github service needs HTTPS, which its tier guards.
    env["GIT_ALLOW_PROTOCOL"] = "file:https" if URL_VARIABLE in env else "file"
