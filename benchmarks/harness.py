"""Running a script in a new process, on caches of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent


def run_script(name, *arguments, caches):
    """The JSON that the script prints last, and its seconds from start to exit as ``wall_s``."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": f"{caches}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={caches}/pytensor",
    }
    start = time.perf_counter()
    command = [sys.executable, str(HERE / name), *map(str, arguments)]
    output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1]) | {"wall_s": time.perf_counter() - start}
