"""A small real task: name a function, given the start of its documentation.

The text is the docstrings of the running Python's standard library, which are copyright the
Python Software Foundation and used under the PSF License.
"""

import ast
import random
import sysconfig
from pathlib import Path

PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "urllib", "xml")


def pairs() -> list[tuple[str, str]]:
    """Each is a docstring's first paragraph and the words of the function's name, shuffled."""
    found = {}
    for package in PACKAGES:
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node)):
                    name = node.name.strip("_").split("_")
                    words = text.partition("\n\n")[0].split()
                    if len(name) > 1 and 5 <= len(words) <= 20:
                        found[" ".join(name)] = " ".join(words)
    return random.Random(0).sample([(text, name) for name, text in found.items()], len(found))
