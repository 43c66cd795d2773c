"""Writes a new plugin project from the templates."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader

from gadkit.errors import InputError
from gadkit.files import atomic_path
from gadkit.hooks import registry


def write_project(name: str, kind: str, folder: Path) -> list[Path]:
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise InputError(f"A plugin's name is lower-case letters and digits, joined by hyphens; got {name!r}.")
    module = f"gadkit_{name.replace('-', '_')}"
    for entry in registry().entries():
        if entry.origin == module or entry.name == name:
            raise InputError(f"The name {name!r} is taken by {entry.origin}; choose another.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} exists and is not empty. Choose another folder with --out.")
    class_name = "".join(word.capitalize() for word in re.split("[-_]", name)) + (
        "Model" if kind == "detector" else kind.capitalize()
    )
    templates = Environment(loader=PackageLoader("gadkit.cli", "templates/plugin"), keep_trailing_newline=True)
    paths = {f"{kind}.py": f"{module}.py", "pyproject.toml": "pyproject.toml", "test.py": f"test_{module}.py"}
    for template, path in paths.items():
        text = templates.get_template(f"{template}.jinja").render(
            name=name, kind=kind, module=module, class_name=class_name
        )
        with atomic_path(folder / path) as draft:
            draft.write_text(text)
    return [folder / path for path in paths.values()]
