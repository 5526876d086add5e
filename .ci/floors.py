"""Print the lowest versions that pyproject.toml admits, for the core and any extras named."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]
# An extra may raise a floor of the core.
floors = dict(line.split(">=") for line in project["dependencies"] + extras)
print(*(f"{name}=={version}" for name, version in floors.items()), sep="\n")
