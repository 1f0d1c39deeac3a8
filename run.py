#!/usr/bin/env python3
"""From a fresh checkout: `python3 run.py demo` or `python3 run.py test`. Sets up .venv first, when it has to.

Further arguments go to node-replay or pytest. `python3 run.py setup EXTRA...` only installs.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def install(*extras: str) -> None:
    recipe = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamps = [PROGRAMS.parent / f"installed-{part}-{recipe}" for part in ("base", *extras)]
    if all(stamp.exists() for stamp in stamps):
        return
    print(f"Installing into {PROGRAMS.parent}", flush=True)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(PROGRAMS.parent, with_pip=True)
    target = f".[{','.join(extras)}]" if extras else "."
    command = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--editable", target]
    if subprocess.call(command, cwd=ROOT):
        sys.exit("The installation failed: see pip's message above.")
    for stamp in stamps:
        stamp.touch()


def launch(program: str, *arguments: str, cwd: Path | None = None) -> int:
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen([PROGRAMS / program, *arguments], env=environment, cwd=cwd) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:
                pass  # the child has had it too, and is saving its results


def main(action: str = "", *arguments: str) -> int | str | None:
    if sys.version_info < (3, 11):  # noqa: UP036
        return "wasn-spp needs Python 3.11 or later."
    if action == "setup":
        install(*arguments)
        return 0
    if action == "demo":
        install()
        if not any(argument.startswith("--out") for argument in arguments):
            (ROOT / "out").mkdir(exist_ok=True)
            arguments = ("--out", tempfile.mkdtemp(prefix="demo-", dir=ROOT / "out"), *arguments)
        return launch("node-replay", "--demo", "--monitor", *arguments)
    if action == "test":
        install("test")
        if arguments:
            return launch("pytest", *arguments, cwd=ROOT)
        # Daemons that run in real time get the processors to themselves.
        pytest = "pytest", "-q", "-n", "2", "--dist", "worksteal", "-m"
        computing = launch(*pytest, "not realtime", cwd=ROOT)
        return launch(*pytest, "realtime", cwd=ROOT) or computing
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
