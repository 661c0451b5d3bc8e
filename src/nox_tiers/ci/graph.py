"""Which jobs one event has, and which of them wait for which. There is no YAML here."""

import graphlib
from typing import NamedTuple

from nox_tiers.ci.expected import tiers_on
from nox_tiers.config.project import Project
from nox_tiers.config.schema.base import platform_names
from nox_tiers.system.platforms import PLATFORMS

# No tier's name has a hyphen, so these cannot collide with one.
BUILD = "tiers-build"
CHANGES = "tiers-changes"
CHECK = "tiers-check"
GATE = "tiers-gate"
PACKAGE = "tiers-package"
PYPI = "tiers-pypi"
RELEASE = "tiers-release"
SHORT_NAMES = {"build": BUILD, "release": RELEASE, "pypi": PYPI}
JOBS_VARIABLE = "TIERS_JOBS"
DEFAULT_PLATFORM = "linux-x86_64"


class PlatformJob(NamedTuple):
    """A platform's build, one of its tiers, or under `ci.single-job` all of them."""

    id: str
    platform: str
    builds: bool
    tiers: list[str]
    is_single: bool = False


def declared_needs(project: Project, name: str) -> list[str]:
    """The `needs` of a tier or of a hand-written job, with our short names spelt out."""
    tiers = project.config.tier
    calls = project.config.ci.job
    if name in tiers:
        return tiers[name].ci.needs
    if name not in calls:
        return []
    needs = []
    for need in calls[name].needs:
        if need in tiers or need in calls:  # a project's own name wins over a short name
            needs.append(need)
        else:
            needs.append(SHORT_NAMES.get(need, need))
    return needs


def follows_release(project: Project, name: str) -> bool:
    needs = declared_needs(project, name)
    return any(need in (RELEASE, PYPI) or follows_release(project, need) for need in needs)


class Graph:
    def __init__(self, project: Project, event: str) -> None:
        self.project = project
        self.event = event
        self.tiers = {each.tier: each for each in tiers_on(project, event)}
        self.filtered = [name for name, each in self.tiers.items() if each.paths]
        self.advisory = [name for name, each in self.tiers.items() if each.ci.advisory]
        self.publish = project.config.ci.publish if event == "tag" else []
        self.calls_before_gate: list[str] = []
        self.calls_after_release: list[str] = []
        for name, call in project.config.ci.job.items():
            if follows_release(project, name):
                if self.publish:
                    self.calls_after_release.append(name)
            elif event in call.events:
                self.calls_before_gate.append(name)
        self.calls = [*self.calls_before_gate, *self.calls_after_release]
        self.built = self._built_platforms()
        self.jobs = self._platform_jobs()

    def jobs_of(self, name: str) -> list[PlatformJob]:
        """The jobs that run a tier, or with BUILD those that build."""
        if name == BUILD:
            return [job for job in self.jobs if job.builds]
        return [job for job in self.jobs if name in job.tiers]

    def binary_users(self, platform: str) -> list[str]:
        """The tiers that take the platform's build."""
        if platform not in self.built:
            return []
        return [name for name, each in self.tiers.items() if each.uses_binary_on(platform)]

    def tier_needs(self, tier: str, platform: str) -> list[tuple[str, PlatformJob]]:
        """The tiers that one waits for, each with its job. No build holds back another platform."""
        found = []
        for need in declared_needs(self.project, tier):
            jobs = self.jobs_of(need)
            waited = [job for job in jobs if job.platform == platform]
            if not waited:
                waited = [job for job in jobs if not self._follows_a_build(job)]
            if waited:
                found += [(need, job) for job in waited]
            else:
                found += self.tier_needs(need, platform)
        return found

    def job_needs(self, job: PlatformJob) -> list[str]:
        needs = []
        if not set(job.tiers).isdisjoint(self.binary_users(job.platform)):
            needs += [each.id for each in self.jobs_of(BUILD) if each.platform == job.platform]
        for tier in job.tiers:
            needs += [each.id for _, each in self.tier_needs(tier, job.platform)]
        return [need for need in dict.fromkeys(needs) if need != job.id]

    def call_needs(self, name: str) -> list[str]:
        """A hand-written job waits for every platform."""
        needs = []
        for need in self._named_needs(name):
            needs += [job.id for job in self.jobs_of(need)] or [need]
        return list(dict.fromkeys(needs))

    def is_advisory(self, job_id: str) -> bool:
        for job in self.jobs:
            if job.id == job_id and not job.builds:
                return set(job.tiers) <= set(self.advisory)
        return False

    def filters_of(self, job_id: str) -> list[str]:
        """The job is skipped when none of these tiers is due. With none, it always runs."""
        for job in self.jobs:
            if job.id != job_id or (job.builds and self._is_build_called_for()):
                continue
            served = job.tiers or self.binary_users(job.platform)
            if set(served) <= set(self.filtered):
                return served
        return []

    def _follows_a_build(self, job: PlatformJob) -> bool:
        """A single job counts as one: it can wait for hours for its runner."""
        if job.builds or job.is_single:
            return True
        needs = self.job_needs(job)
        return any(self._follows_a_build(each) for each in self.jobs if each.id in needs)

    def _named_needs(self, name: str) -> list[str]:
        """If a needed job does not run on this event, its own `needs` take its place."""
        found = []
        for need in declared_needs(self.project, name):
            if need in (*self.tiers, *self.calls, *SHORT_NAMES.values()):
                found.append(need)
            else:
                found += self._named_needs(need)
        return found

    def _is_build_called_for(self) -> bool:
        return "github" in self.publish or any(BUILD in self._named_needs(c) for c in self.calls)

    def _built_platforms(self) -> list[str]:
        """Where tiers use the binary. If only a release or a call wants it, where tiers run."""
        binary = self.project.config.binary
        if not (binary and binary.has_source):
            return []
        tiers = self.tiers.values()
        used = [name for name in PLATFORMS if any(each.uses_binary_on(name) for each in tiers)]
        if used or not self._is_build_called_for():
            return used
        tested = [name for name in PLATFORMS if any(each.variants_on(name) for each in tiers)]
        return tested or [DEFAULT_PLATFORM]

    def _platform_jobs(self) -> list[PlatformJob]:
        single = platform_names(self.project.config.ci.single_job)
        jobs = []
        for platform in self.built:
            if platform not in single:
                jobs.append(PlatformJob(_job_id(BUILD, platform, self.built), platform, True, []))
        for name, tier in self.tiers.items():
            platforms = [platform for platform in PLATFORMS if tier.variants_on(platform)]
            for platform in platforms:
                if platform not in single:
                    job_id = _job_id(name, platform, platforms)
                    jobs.append(PlatformJob(job_id, platform, False, [name]))
        needs = {name: tier.ci.needs for name, tier in self.project.config.tier.items()}
        order = graphlib.TopologicalSorter(needs).static_order()
        ordered = [self.tiers[name] for name in order if name in self.tiers]
        for platform in single:
            builds = platform in self.built
            tiers = [each.tier for each in ordered if each.variants_on(platform)]
            if builds or tiers:
                jobs.append(PlatformJob(f"tiers-{platform}", platform, builds, tiers, True))
        return jobs


def _job_id(name: str, platform: str, platforms: list[str]) -> str:
    """Actions can wait only for a whole matrix, so each platform has a job of its own."""
    return f"{name}-{platform}" if len(platforms) > 1 else name
