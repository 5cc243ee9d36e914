"""After a failure, look for the kernel that causes it."""

from dataclasses import replace

from harness.protocol import Status
from harness.supervisor import interrupts, kernel_check
from harness.supervisor.kernel_check import KernelResult
from harness.supervisor.observer import Observer
from harness.supervisor.plan import Plan
from harness.supervisor.training import Training
from harness.supervisor.worker_log import WorkerLog

WORTH_A_SEARCH = {Status.KERNEL_FAILURE, Status.CRASH, Status.UNSUPPORTED_OP, Status.NON_FINITE}
_MOST_STEPS_WITHOUT_XLA = 20


def search(
    training: Training, log: WorkerLog, observer: Observer
) -> tuple[KernelResult | None, str]:
    """The first kernel that fails alone, if any, and a sentence on what the search found."""
    plan, settings = training.plan, training.plan.settings
    seconds = settings.kernel_search_timeout
    log.note("searching for the kernel")
    found = kernel_check.check(
        plan, log, observer, until_first_fault=True, time_limit_seconds=seconds
    )
    if (culprit := found.culprit) and culprit.verdict:
        return culprit, f"It fails alone too, as {culprit.status}: {culprit.verdict.summary}"
    tried = f"{len(found.results)} of {found.total} kernels"
    if found.cut_short:
        return None, f"The search ended after {tried}: {found.cut_short.summary}"
    if len(found.results) < found.total:
        return (
            None,
            f"No kernel failed alone in {seconds:g} s ({tried}); `harness check` tries all.",
        )
    if not found.passed:
        return None, "No kernel fails alone, but some had too little memory to be checked."
    sentence = f"No kernel fails alone: all {found.total} agree with the CPU reference."
    if (settings.xla or settings.xla_compile) and _passes_without_xla(plan, training, log):
        sentence += " The same steps pass without XLA, so the run fails only under XLA."
    return None, sentence


def _passes_without_xla(plan: Plan, failed: Training, log: WorkerLog) -> bool:
    steps = failed.series.count + 1
    if plan.cluster or steps > _MOST_STEPS_WITHOUT_XLA or interrupts.requested():
        return False
    plain = replace(plan.settings.cut_to(steps), xla=False, xla_compile=False)
    retry = Training(replace(plan, settings=plain), log, Observer())
    retry.run()
    return retry.finished is not None
