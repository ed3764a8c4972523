"""Every benchmark, each beside its peers in the same run. It takes about an hour.

python all.py [NAME ...]
"""

import subprocess
import sys

from harness import HERE

SCRIPTS = {
    "sweep": [],
    "scaling": [],
    "structures": [],
    "inference": [],
    "unknown_k": [],
    "from_pymc": [],
    "hard": [],
    "wide": [],
    "growth": [],
    "covariates": [],
    "columns": [],
    "wide_tables": [],
    "reporting": [],
    "nuts": ["skew_t", "gh", "unrestricted_skew_t"],
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SCRIPTS:
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py", *SCRIPTS[name]], check=True)
