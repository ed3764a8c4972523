"""Our NUTS beside hand-written PyMC, on the AIS athletes.

python nuts.py [FAMILY ...]
"""

import sys
import tempfile
from statistics import median

from harness import run_script

SEEDS = range(1, 6)


def compare(family):
    with tempfile.TemporaryDirectory() as our_caches, tempfile.TemporaryDirectory() as their_caches:
        first = run_script("our_nuts.py", family, 0, caches=our_caches)
        ours = [run_script("our_nuts.py", family, seed, caches=our_caches) for seed in SEEDS]
        theirs = [run_script("handwritten_pymc.py", family, seed, caches=their_caches) for seed in SEEDS]
    rate, their_rate = (median(run["ess_per_s"] for run in runs) for runs in (ours, theirs))
    later, their_later = median(run["wall_s"] for run in ours), median(run["compile_s"] for run in theirs[1:])
    r_hats, their_whole = [run["r_hat"] for run in theirs], median(run["wall_s"] for run in theirs[1:])
    print(
        f"{family}\n"
        f"  ESS a CPU second: {rate:.1f} against {their_rate:.2f}, {rate / their_rate:.0f} times\n"
        f"  converged: {sum(run['ok'] for run in ours)} of {len(ours)}\n"
        f"  the baseline's R-hat: {min(r_hats)} to {max(r_hats)}\n"
        f"  first run: {first['wall_s']:.1f} s in all, against {theirs[0]['compile_s']:.1f} s to compile\n"
        f"  later runs: {later:.1f} s in all, against {their_later:.1f} s to compile "
        f"and {their_whole:.1f} s in all",
        flush=True,
    )


if __name__ == "__main__":
    for family in sys.argv[1:] or ["skew_t"]:
        compare(family)
