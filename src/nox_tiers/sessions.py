"""The nox sessions. Registering them loads the config and nothing heavier."""

import itertools
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import nox
import nox.registry

from nox_tiers.config.load import load
from nox_tiers.config.noxfile import HELPERS, TAG_VARIABLE
from nox_tiers.config.options import parse_options, split_arguments
from nox_tiers.config.project import Project, Variant
from nox_tiers.history.latest import withdrawing_latest
from nox_tiers.system import console
from nox_tiers.system.errors import INTERRUPTED, ConfigError, TiersError, UsageError


def register_sessions(*, prefix: str, helpers: bool) -> None:
    helper_names = list(HELPERS) if helpers else []
    try:
        with withdrawing_latest(sys.argv):
            project = load()
            _check_names(project, prefix, helper_names)
    except TiersError as error:
        _stop(error)
    for name in project.config.tier:
        _register_tier(project, prefix, name)
    for name in helper_names:
        _register_helper(prefix, name)
    _refuse_later_sessions([prefix + name for name in (*project.config.tier, *helper_names)])


def _check_names(project: Project, prefix: str, helpers: list[str]) -> None:
    if not isinstance(prefix, str) or not re.fullmatch(r"(\w[\w.-]*)?", prefix, re.ASCII):
        raise UsageError(
            f"nox_tiers.register() cannot start a session's name with {prefix!r}.",
            'Use letters, digits and `_.-`, as in prefix="tier_".',
        )
    for name in project.config.tier.keys() & helpers:
        fix = "Rename the tier, or call nox_tiers.register(helpers=False)."
        raise ConfigError(project.file, f"tier.{name}", "is the name of a helper session.", fix)
    ours = {prefix + name for name in (*project.config.tier, *helpers)}
    if taken := ours & nox.registry.get().keys():
        raise _clash(sorted(taken))


def _refuse_later_sessions(names: list[str]) -> None:
    """nox lets a later session replace one of the same name, and only warns of it."""
    start = "The session {!r} has already been registered"
    show_others = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        for name in names:
            if str(message).startswith(start.format(name)):
                _stop(_clash([name]))
        show_others(message, *details, **more)

    warnings.filterwarnings("always", "The session ", FutureWarning)
    warnings.showwarning = show


def _clash(names: list[str]) -> UsageError:
    return UsageError(
        f"The noxfile and nox-tiers both have a session of the same name: {', '.join(names)}.",
        'To keep both, give ours a prefix of their own: nox_tiers.register(prefix="tier_").',
    )


def _wants_json(arguments: Sequence[str]) -> bool:
    return "--json" in split_arguments(arguments)[0]


def _stop(error: TiersError) -> NoReturn:
    console.error(str(error))
    if "--" in sys.argv and _wants_json(sys.argv[sys.argv.index("--") + 1 :]):
        console.print_answer(status="error", error=str(error), exit_code=error.exit_code)
    raise SystemExit(error.exit_code) from None


def _register_tier(project: Project, prefix: str, name: str) -> None:
    tier = project.config.tier[name]
    variants = project.variants[name]

    def run(session: nox.Session, index: int = 0) -> None:
        def action() -> int:
            with withdrawing_latest(session.posargs, name):
                return _run(session, project, variants[index])

        _conclude(session, action, as_json=_wants_json(session.posargs))

    run.__doc__ = tier.description
    # By number, and not by the matrix's own keys: nox would keep one named `python` for itself.
    rows = [nox.param(index, id=variant.arguments) for index, variant in enumerate(variants)]
    nox.session(
        name=prefix + name,
        venv_backend="none",
        default="pull_request" in tier.ci.triggers,
        allow_parallel=True,
        tags=os.environ.get(TAG_VARIABLE, "").split(),
    )(nox.parametrize("index", rows)(run) if tier.matrix else run)


def _register_helper(prefix: str, name: str) -> None:
    def run(session: nox.Session) -> None:
        from nox_tiers.cli import main

        _conclude(session, lambda: main([name, *session.posargs]))

    run.__doc__ = HELPERS[name]
    nox.session(name=prefix + name, venv_backend="none", default=False, allow_parallel=True)(run)


def _conclude(session: nox.Session, action: Callable[[], int], *, as_json: bool = False) -> None:
    from nox_tiers.cli import guarded

    # nox shows every logger's debug lines, URLs included.
    for library in ("urllib3", "filelock", "watchfiles"):
        logging.getLogger(library).setLevel(logging.ERROR)
    code = guarded(action, as_json=as_json)
    if code == INTERRUPTED:
        raise KeyboardInterrupt  # or nox would go on to the next session
    if code:
        session.error(f"exit code {code}")


def _run(session: nox.Session, project: Project, variant: Variant) -> int:
    # Imported late, so that `nox -l` pays for none of it.
    from nox_tiers.commands.run import run_variant
    from nox_tiers.history.report import Status
    from nox_tiers.history.stored import Run
    from nox_tiers.plan import plan_for
    from nox_tiers.preview import show_plans
    from nox_tiers.show.document import document_of

    options = parse_options(session.posargs, Path(session.invoked_from))
    in_worker = "--parallel-worker" in sys.argv
    singled_out = bool(variant.row) and _singles_out_rows(variant.tier, in_worker)
    if variant not in project.select(variant.tier, options.row):
        if singled_out:
            raise UsageError(f"--row does not match {variant.session}.", "Choose rows one way.")
        session.skip("--row chose another row")
    if options.plan:
        return show_plans([plan_for(project, variant, options)])
    report = run_variant(project, variant, options, named=singled_out or bool(options.row))
    if options.json:
        console.answer(document_of(Run(project.root / report.evidence, report)))
    if report.status == Status.NOT_RUN:  # an optional row: "success" would be untrue
        session.skip("not run")
    return report.exit_code


def _singles_out_rows(tier: str, in_worker: bool) -> bool:
    """Whether the user's nox command may leave some of the tier's rows out."""
    words = sys.argv
    if in_worker:  # under `nox -j` our own command always names a row
        import psutil

        words = psutil.Process(os.getppid()).cmdline()
    own = [*itertools.takewhile("--".__ne__, words), os.environ.get("NOXSESSION", "")]
    return any(f"{tier}(" in word or word.startswith(("-k", "--keywords")) for word in own)
