"""Prints what check-gpu.sh needs and this machine lacks."""

import re
import shutil
import sys
import tomllib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PROGRAMS = "c++", "nvcc", "cmake", "ninja", "compute-sanitizer"
TOOLS = "setuptools>=77", "pybind11>=3", "hypothesis", "pytest", "pytest-xdist"


def numbers(release: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", release)[:3]]


def is_met(requirement: str) -> bool:
    name, _, lowest = requirement.partition(">=")
    try:
        return numbers(version(name)) >= numbers(lowest)
    except PackageNotFoundError:
        return False


project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
needed = [each for each in (*project["dependencies"], *TOOLS) if not is_met(each)]
optional = [each for each in project["optional-dependencies"]["test"] if not is_met(each) and each not in needed]
if programs := [name for name in PROGRAMS if not shutil.which(name)]:
    print(f"Missing programs: {', '.join(programs)}")
if needed:
    print(f"Missing packages, so what uses them will fail: {', '.join(needed)}. To get them, run this elsewhere:")
    options = f"--no-deps --only-binary=:all: --python-version {sys.version_info.major}.{sys.version_info.minor}"
    print(f"  pip download {options} -d wheels", *map(repr, needed))
    print("and pass --wheels wheels. What those packages need in turn is not included.")
if optional:
    print(f"Missing packages that only some tests use: {', '.join(optional)}")
