"""The main job: what is wrong in these files?"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.api.calls import interrupted_after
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
    from ppl_compiler.checks.adoption.baseline import Baseline, Known
    from ppl_compiler.cluster.workers import Workers

Progress = Callable[[int, int], None]
Outcome = FileReport | BadInput


class _Job(NamedTuple):
    settings: Settings
    input_format: str | None
    ipsets: tuple[StrPath, ...]
    cluster: Workers | None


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
    # A finding's extents, which baselines are made of, cannot leave the process that found it.
    if cluster and (baseline or write_baseline):
        raise BadInput(Problem(None, "a baseline cannot be used on a cluster", "leave out --cluster or the baseline"))
    known = None if write_baseline else _read_baseline(baseline)
    named = [os.fspath(path) for path in paths]
    outcomes: list[Outcome] = []
    try:
        files = _files(named, list(exclude), changed)
        with workers_for(cluster) as workers:
            job = _Job(
                settings._replace(jobs=1) if baseline or write_baseline else settings,
                input_format,
                tuple(ipsets),
                workers,
            )
            jobs = 1 if write_baseline or cluster else settings.jobs
            for outcome in _check_files(files, job, known, jobs, progress):
                outcomes.append(outcome)
    except Undecided as limit:
        outcomes.append(FileReport(", ".join(named), limits=(str(limit),)))
    reports = [outcome for outcome in outcomes if isinstance(outcome, FileReport)]
    problems = {str(p): p for outcome in outcomes if isinstance(outcome, BadInput) for p in outcome.problems}
    if problems and (not reports or write_baseline):
        raise BadInput(*problems.values())
    if not problems and not changed and not any(report.limits for report in reports):
        _require_policies(names, reports)
    excused = {name.lower() for name in (*names, *split_names(ignore_policies))}
    if write_baseline:
        reports = _write_baseline(write_baseline, reports, settings)
    reports = without_repeats([excuse_findings(report, excused) for report in reports])
    return Report(tuple(map(_without_idle_diagnosis, reports)), tuple(problems.values()))


def _files(paths: list[str], exclude: list[str], changed: bool) -> list[str]:
    if not paths and not changed:
        raise BadInput(Problem(None, "there is no file to check", "name a file or folder, or - for standard input"))
    if len(paths) == 1 and not changed and not os.path.isdir(paths[0]):
        return paths
    from ppl_compiler.api.discovery import affected_by, expand

    return affected_by(paths, exclude) if changed else expand(paths, exclude)


def _check_files(
    files: list[str], job: _Job, baseline: Baseline | None, jobs: int, progress: Progress | None
) -> Iterator[Outcome]:
    """Each file by itself, except one that is checked through another."""
    if len(files) == 1:
        yield from _outcomes(files, job, baseline, 1)
        return
    from ppl_compiler.api.discovery import referenced

    references = {file: referenced(file) for file in files}
    inner, real = set().union(*references.values()), {file: os.path.realpath(file) for file in files}
    roots = [file for file in files if real[file] not in inner]
    read: set[str] = set()
    for done, (file, outcome) in enumerate(zip(roots, _outcomes(roots, job, baseline, jobs), strict=True), 1):
        yield outcome
        read.update(outcome.sources if isinstance(outcome, FileReport) and outcome.sources else references[file])
        if progress:
            progress(done, len(roots))
    # What only seemed to be included, or includes itself, must not go unchecked.
    yield from _outcomes([file for file in files if real[file] in inner and real[file] not in read], job, baseline, 1)


def _outcomes(files: Sequence[str], job: _Job, baseline: Baseline | None, jobs: int) -> Iterator[Outcome]:
    tasks = [(file, baseline.of(file) if baseline else None) for file in files]
    if jobs == 1 or len(files) < 2 or not all(map(os.path.isfile, files)):
        yield from (_check_file(job, *task) for task in tasks)
        return
    from ppl_compiler.cluster.pool import process_pool

    job, futures, done = job._replace(settings=job.settings._replace(jobs=1)), {}, 0
    try:
        with process_pool(min(jobs, len(files))) as pool:
            for file, known in tasks:
                futures[file] = pool.submit(_check_in_worker, job, file, known)
            for future in futures.values():
                outcome, done = future.result(), done + 1
                yield outcome
    except Undecided as limit:  # a worker has overrun or died
        finished = {file: f.result() for file, f in futures.items() if f.done() and not f.exception()}
        yield from (finished.get(file, FileReport(file, limits=(str(limit),))) for file in files[done:])


def _check_in_worker(job: _Job, path: str, known: Known | None) -> Outcome:
    try:
        with interrupted_after(job.settings.deadline.remaining()):
            outcome = _check_file(job, path, known)
    except Undecided as limit:
        return FileReport(path, limits=(str(limit),))
    if isinstance(outcome, BadInput):
        return outcome
    return outcome._replace(findings=tuple(map(Finding.portable, outcome.findings)))


def _check_file(job: _Job, path: str, known: Known | None) -> Outcome:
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
        return known.filter(report, job.settings) if known else report
    except BadInput as error:
        return error
    except (Undecided, MemoryError) as limit:
        return FileReport(path, limits=(str(limit) or "the memory ran out",))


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


def _write_baseline(path: StrPath, reports: list[FileReport], settings: Settings) -> list[FileReport]:
    from ppl_compiler.api.files import write_atomically
    from ppl_compiler.checks.adoption.baseline import baseline_text

    try:
        settings.deadline.check()
    except Undecided as limit:
        raise Undecided(f"{limit}, so the baseline was not written") from None
    write_atomically(path, baseline_text(os.fspath(path), reports))
    return [report._replace(findings=(), baselined=len(report.findings)) for report in reports]
