"""`variance` on a fleet: each device makes a share of the builds, and runs only its own."""

from functools import partial

from steadyrt.commands.variance.rebuilds import Design, rebuild_and_run
from steadyrt.commands.variance.results import VarianceResults
from steadyrt.errors import InputError, RunError, SteadyrtError
from steadyrt.fleet.devices import FleetDevice
from steadyrt.fleet.dispatch import Assignment, Fleet, on_site
from steadyrt.fleet.job_context import JobContext
from steadyrt.runner.built_model import find_model
from steadyrt.stats.rebuilds import MIN_BUILDS_FOR_ODD


def spread_rebuilds(
    fleet: Fleet, design: Design, ledger: VarianceResults, *, is_default: bool
) -> None:
    """`is_default` lets the number of builds grow with the fleet."""
    count, ledger.findings = len(fleet.sites), fleet.findings
    is_engine = find_model(fleet.brief.request.model).kind == "engine"
    if is_default:
        design = design._replace(builds=max(design.builds, MIN_BUILDS_FOR_ODD * count))
    elif not is_engine and count > 1 and design.builds < 2 * count:
        raise InputError(
            f"--builds {design.builds} is too few for {count} devices. Times are compared only "
            f"within a device, so each needs two builds: give {2 * count} or more."
        )
    numbers = list(range(1, (count if is_engine else design.builds) + 1))
    shares = {site: numbers[at::count] for at, site in enumerate(fleet.sites)}
    errors: list[SteadyrtError] = []

    def next_for(site: FleetDevice) -> Assignment | None:
        if not (own := shares.get(site)):
            return None
        shares[site] = []
        return Assignment(
            partial(_task, own, design),
            on_report=partial(ledger.add, place=site.place),
            on_lost=partial(deal_again, site, own),
            on_error=partial(retire, site),
        )

    def deal_again(lost: FleetDevice, own: list[int]) -> None:
        """A build dies with its worker. One that has a run keeps it, and is not made again."""
        left = [number for number in own + shares.pop(lost) if not ledger.has_result(number)]
        if lost.routes:
            shares[lost] = left
        elif left and not shares:
            errors.append(
                RunError(f"Every device was lost, with {len(left)} builds still to make.")
            )
        elif not is_engine:
            for at, number in enumerate(left):
                list(shares.values())[at % len(shares)].append(number)

    def retire(site: FleetDevice, error: SteadyrtError) -> None:
        del shares[site]
        errors.append(on_site(site, error))

    fleet.work(next_for)
    if errors:
        raise errors[0]


def _task(numbers: list[int], design: Design, post: JobContext) -> None:
    rebuild_and_run(post.request, numbers, design, post.report, post.status)
