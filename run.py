"""Run a command in the project's own environment, and build that first if it is missing.

    python3 run.py bayesmix fit
    python3 run.py pytest

This file needs only the standard library of Python 3.8 or later.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
VERSION = (ROOT / ".python-version").read_text().strip()
SUITABLE = f"import sys, venv, ensurepip; sys.exit('%d.%d' % sys.version_info[:2] != {VERSION!r})"


def say(message: str) -> None:
    print(f"run.py: {message}", file=sys.stderr)


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def find_python() -> str | None:
    """Tries each candidate, because a pyenv shim exists even where its version is not active."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    candidates = [sys.executable, shutil.which(f"python{VERSION}") or ""]
    candidates += map(str, sorted(pyenv.glob(f"{VERSION}*/bin/python"), reverse=True))
    works = (
        path
        for path in candidates
        if path and not subprocess.run([path, "-c", SUITABLE], capture_output=True).returncode
    )
    return next(works, None)


def create_environment() -> None:
    python = find_python()
    if python:
        run(python, "-m", "venv", "--clear", VENV)
        return
    say(f"no Python {VERSION} found, so uv will fetch one")
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "venv", folder)
        run(Path(folder, SCRIPTS, "python"), "-m", "pip", "install", "--quiet", "uv")
        run(Path(folder, SCRIPTS, "uv"), "venv", "--clear", "--seed", "--python", VERSION, VENV)


def prepare() -> None:
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt", ".python-version")]
    wanted = hashlib.sha256(b"".join([*inputs, os.fsencode(ROOT)])).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    say("setting up .venv; this takes a minute or two, once")
    create_environment()
    install = "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    run(VENV / SCRIPTS / "python", *install, "-c", ROOT / "constraints.txt", "-e", f"{ROOT}[dev]")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        prepare()
    except subprocess.CalledProcessError:
        say(f"the set-up failed; see above. It needs a package index and Python {VERSION}.")
        return 1
    os.environ["PATH"] = os.pathsep.join([str(VENV / SCRIPTS), os.environ.get("PATH", "")])
    program = shutil.which(arguments[0])
    if program is None:
        say(f"there is no command {arguments[0]!r}")
        return 127
    if os.name != "nt":
        os.execv(program, [program, *arguments[1:]])
    return subprocess.call([program, *arguments[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
