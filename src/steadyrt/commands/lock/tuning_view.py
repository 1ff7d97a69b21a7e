"""The part of a search's text that is about `--tune`."""

from steadyrt.records.figures import Estimate
from steadyrt.records.locking import LockSearch
from steadyrt.records.tuning import Tuning
from steadyrt.render.document import Heading, Table
from steadyrt.render.numbers import duration
from steadyrt.render.text import counted, joined


def describe_gain(gain: Estimate, is_faster: bool, other: str) -> str:
    """Return what follows "It" in a comparison with another build."""
    if gain.low is None or gain.high is None:
        return f"took {gain.value:.1f}% less time than {other}, in one run"
    if is_faster:
        return (
            f"takes {gain.value:.1f}% less time than {other} ({gain.low:.1f} to {gain.high:.1f}%)"
        )
    shares = f"{100 - gain.high:.1f} to {100 - gain.low:.1f}%"
    return f"is not shown to be faster than {other}: it takes {shares} of that time"


def eager_answer(tuning: Tuning | None) -> str:
    gain = tuning.eager_gain_percent if tuning else None
    if not gain or (gain.low or 0) <= 0:
        return ""
    compared = describe_gain(gain, True, "the locked build")
    return f"Eager PyTorch {compared}. Consider a lock without --compile."


def tuning_answer(record: LockSearch) -> str:
    if not (tuning := record.tuning):
        return ""
    start, kept = "the best free build", "The free build is locked."
    if (first := record.candidates[tuning.start - 1]).from_lock:
        start, kept = "the build that was locked before", "The lock is unchanged."
    elif first.graph_timing:
        start, kept = "the best build before the tuning", "That build is locked."
    if tuning.gain_percent and record.winner == tuning.candidate:
        return f"It {describe_gain(tuning.gain_percent, True, start)}."
    if tuning.gain_percent:
        compared = describe_gain(tuning.gain_percent, False, start)
        return f"Tuning gained nothing. The tuned build {compared}. {kept}"
    if tuning.failure:
        return f"Tuning failed, so it did not improve on {start}. {kept}"
    if not tuning.sites:
        return f"Nothing can be tuned in {start}: no layer has other kernels to force. {kept}"
    if not tuning.trials:
        return f"--tune-time ended before the first trial on {start}. {kept}"
    return f"Tuning gained nothing: it found no choices that improve on {start}. {kept}"


def changes_table(record: LockSearch, most: int) -> Table | None:
    if not (tuning := record.tuning) or record.winner != tuning.candidate:
        return None
    rows: list[list[str]] = []
    for change in tuning.changes[:most]:
        site, gain = tuning.sites[change.site], change.gain_percent
        name = site.name if site.layers == 1 else f"{site.name} ({site.layers} layers)"
        saved = f"{gain.value:.1f} ± {(gain.high or 0) - gain.value:.1f}%"
        rows += [[name, saved], [f"  {site.choices[0].name} -> {site.choices[change.choice].name}"]]
    if more := tuning.changes[most:]:
        rows.append([f"and {counted(len(more), 'smaller change')}"])
    rows.append(["These gains are estimates from the trials. The answer uses fresh runs."])
    from_lock = record.candidates[tuning.start - 1].from_lock
    before = "the choice that was locked before" if from_lock else "the builder's choice"
    heading = Heading(f"site, then {before} -> the tuned one", "name")
    return Table([heading, Heading("gain", "number")], rows)


def describe_trials(tuning: Tuning | None) -> str:
    if not tuning or not tuning.trials:
        return ""
    trials, sites = counted(len(tuning.trials), "trial"), counted(len(tuning.sites), "site")
    failed = sum(not trial.ratio for trial in tuning.trials)
    end = "more would gain nothing" if tuning.converged else "a longer --tune-time may gain more"
    done = f"{trials} of {sites} in {duration(tuning.took_s * 1e3)}"
    return joined(done, f"{failed} failed" if failed else "", end, separator="; ")
