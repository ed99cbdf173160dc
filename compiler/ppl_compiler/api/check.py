"""The main job: what is wrong in these files?"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.api.inputs import StrPath, load, make_settings, split_names
from ppl_compiler.api.repeats import without_repeats
from ppl_compiler.api.spreading import spread, workers_for
from ppl_compiler.checks.run import run_checks
from ppl_compiler.cluster.marks import marked_sources
from ppl_compiler.model.findings import SEVERITIES, Finding
from ppl_compiler.model.report import CONFLICT_CODES, FileReport, Report
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, did_you_mean
from ppl_solvers.budget import Undecided
from ppl_solvers.solver import Engine

if TYPE_CHECKING:
    from ppl_compiler.checks.adoption.baseline import Baseline
    from ppl_compiler.cluster.workers import Workers

Progress = Callable[[int, int], None]


class _Job(NamedTuple):
    settings: Settings
    input_format: str | None
    ipsets: tuple[StrPath, ...]
    baseline: Baseline | None
    cluster: Workers | None = None


def check(
    *paths: StrPath,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    ignore_policies: Iterable[str] = (),
    engine: Engine = "auto",
    max_conflicts: int = 1000,
    timeout: float | None = None,
    at: str | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
    exclude: Iterable[str] = (),
    changed: bool = False,
    baseline: StrPath | None = None,
    write_baseline: StrPath | None = None,
    progress: Progress | None = None,
) -> Report:
    """Checks files, folders, or standard input for `-`. The arguments are the options of `ppl-compile check`.

    `ignore` takes codes, and the names of policies that may stay unchecked. Those in `ignore_policies` need not exist.
    `progress` is told how many files are done, of how many. Raises `BadInput` unless some file could be checked.
    """
    ignored = split_names(ignore)
    names = [name for name in ignored if name.lower() not in SEVERITIES]
    settings = make_settings(
        select=select, ignore=[name for name in ignored if name not in names], engine=engine,
        max_conflicts=max_conflicts, timeout=timeout, at=at, jobs=jobs,
    )  # fmt: skip
    files = _files([os.fspath(path) for path in paths], list(exclude), changed)
    # A finding's extents, which baselines are made of, cannot leave the process that found it.
    if cluster and (baseline or write_baseline):
        raise BadInput(Problem(None, "a baseline cannot be used on a cluster", "leave out --cluster or the baseline"))
    known = None if write_baseline else _read_baseline(baseline)
    with workers_for(cluster) as workers:
        own = settings._replace(jobs=1) if baseline or write_baseline else settings
        job = _Job(own, input_format, tuple(ipsets), known, workers)
        outcomes = _check_files(files, job, 1 if write_baseline or cluster else settings.jobs, progress)
    reports = [outcome for outcome in outcomes if isinstance(outcome, FileReport)]
    problems = {str(p): p for outcome in outcomes if isinstance(outcome, BadInput) for p in outcome.problems}
    if problems and (not reports or write_baseline):
        raise BadInput(*problems.values())
    if not problems and not changed and not any(report.limits for report in reports):
        _require_policies(names, reports)
    excused = {name.lower() for name in (*names, *split_names(ignore_policies))}
    if write_baseline:
        reports = _write_baseline(write_baseline, reports)
    reports = without_repeats([excuse_findings(report, excused) for report in reports])
    return Report(tuple(map(_without_idle_diagnosis, reports)), tuple(problems.values()))


def _files(paths: list[str], exclude: list[str], changed: bool) -> list[str]:
    if not paths and not changed:
        raise BadInput(Problem(None, "there is no file to check", "name a file or folder, or - for standard input"))
    if len(paths) == 1 and not changed and not os.path.isdir(paths[0]):
        return paths
    from ppl_compiler.api.discovery import affected_by, expand

    return affected_by(paths, exclude) if changed else expand(paths, exclude)


def _check_files(files: list[str], job: _Job, jobs: int, progress: Progress | None) -> list[FileReport | BadInput]:
    """Each file by itself, except one that is checked through another."""
    if len(files) == 1:
        return [_check_file(job, files[0])]
    from ppl_compiler.api.discovery import referenced

    references = {file: referenced(file) for file in files}
    inner = set().union(*references.values())
    roots = [file for file in files if os.path.realpath(file) not in inner]
    outcomes: list[FileReport | BadInput] = []
    read: set[str] = set()
    for file, outcome in zip(roots, _outcomes(roots, job, jobs), strict=True):
        outcomes.append(outcome)
        read.update(outcome.sources if isinstance(outcome, FileReport) and outcome.sources else references[file])
        if progress:
            progress(len(outcomes), len(roots))
    # What only seemed to be included, or includes itself, must not go unchecked.
    missed = [file for file in files if os.path.realpath(file) in inner and os.path.realpath(file) not in read]
    return outcomes + [_check_file(job, file) for file in missed]


def _outcomes(files: Sequence[str], job: _Job, jobs: int) -> Iterator[FileReport | BadInput]:
    if jobs == 1 or len(files) < 2 or not all(map(os.path.isfile, files)):
        yield from (_check_file(job, file) for file in files)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import active_children

    task = partial(_check_in_worker, job._replace(settings=job.settings._replace(jobs=1)))
    not_ours = set(active_children())
    with ProcessPoolExecutor(min(jobs, len(files))) as pool:
        pending = deque((file, pool.submit(task, file)) for file in files)
        try:
            while pending:
                yield pending[0][1].result()
                pending.popleft()
        except Undecided as limit:  # from the command's timer, as a worker has overrun
            for file, future in pending:
                yield future.result() if future.done() else FileReport(file, limits=(str(limit),))
            for worker in set(active_children()) - not_ours:
                worker.kill()


def _check_in_worker(job: _Job, path: str) -> FileReport | BadInput:
    outcome = _check_file(job, path)
    if isinstance(outcome, BadInput):
        return outcome
    return outcome._replace(findings=tuple(map(Finding.portable, outcome.findings)))


def _check_file(job: _Job, path: str) -> FileReport | BadInput:
    report = FileReport(path)
    try:
        job.settings.deadline.check()
        if plan := spread(path, job.input_format, job.ipsets, job.settings, job.cluster):
            from ppl_compiler.cluster.check import check as check_shards

            report, sources = check_shards(*plan, job.settings)
        else:
            model = load(path, job.input_format, job.ipsets)
            report, sources = run_checks(model, job.settings), marked_sources(model)
        if sources:
            from ppl_compiler.checks.adoption.ignores import apply_ignores

            report = apply_ignores(report, sources, job.settings)
        return job.baseline.filter(report, job.settings) if job.baseline else report
    except BadInput as error:
        return error
    except Undecided as limit:
        return report._replace(limits=(*report.limits, str(limit)))


def _require_policies(names: list[str], reports: list[FileReport]) -> None:
    policies = [policy for report in reports for policy in report.policies]
    known = {policy.lower() for policy in policies}
    for name in names:
        if name.lower() not in known:
            hint = did_you_mean(name, [*SEVERITIES, *policies]) or "`ppl-compile explain` lists the codes"
            raise BadInput(Problem(None, f"cannot ignore {name}: it is neither a code nor a policy", hint))


def excuse_findings(report: FileReport, policies: set[str]) -> FileReport:
    unchecked = (u._replace(undecided=False) if u.subject.id.lower() in policies else u for u in report.unchecked)
    return report._replace(unchecked=tuple(unchecked))


def _without_idle_diagnosis(report: FileReport) -> FileReport:
    in_conflict = any(f.code in CONFLICT_CODES and f.severity == "error" for f in report.findings)
    return report if in_conflict else report._replace(diagnosis=())


def _read_baseline(path: StrPath | None) -> Baseline | None:
    if path is None:
        return None
    from ppl_compiler.checks.adoption.baseline import Baseline

    return Baseline.read(os.fspath(path))


def _write_baseline(path: StrPath, reports: list[FileReport]) -> list[FileReport]:
    from ppl_compiler.api.files import write_atomically
    from ppl_compiler.checks.adoption.baseline import baseline_text

    write_atomically(path, baseline_text(os.fspath(path), reports))
    return [report._replace(findings=(), baselined=len(report.findings)) for report in reports]
