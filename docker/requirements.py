"""Print the dependencies in a pyproject.toml, less TensorFlow, which each image brings itself."""

import re
import sys
from pathlib import Path

import tomllib

if __name__ == "__main__":
    project = tomllib.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["project"]
    for requirement in project["dependencies"]:
        if not re.match(r"tensorflow(?![\w.-])", requirement):
            print(requirement)
