"""The PyMC side. Only this package and `_backend` import PyMC and PyTensor."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def _lend_pytensor_a_folder() -> None:
    """PyTensor cannot be imported without a folder for its cache, which by default is in the home folder."""
    folder = Path("~/.pytensor").expanduser()
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    chosen = "compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(f"{folder}rc")
    if chosen or os.access(folder if os.path.exists(folder) else folder.parent, os.W_OK):
        return
    temporary = tempfile.mkdtemp(prefix="pytensor-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={temporary}"


_lend_pytensor_a_folder()
