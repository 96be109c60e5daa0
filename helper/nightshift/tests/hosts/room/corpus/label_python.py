"""Asks Jedi, the engine of Python's language servers, which files use each declaration of the package in argv[1]."""

import ast
import json
import sys
from pathlib import Path

import jedi

root = Path(sys.argv[1]).resolve()
files = sorted(root.rglob("*.py"))
project = jedi.Project(root, sys_path=[str(root)], smart_sys_path=False)
declarations = {}


def declare(file, starts, lines, body, owner=None):
    for node in body:
        if isinstance(node, (ast.If, ast.Try)):
            declare(file, starts, lines, node.body + node.orelse, owner)
        targets = [] if owner else getattr(node, "targets", [getattr(node, "target", None)])
        name = getattr(node, "name", None) or next((one.id for one in targets if isinstance(one, ast.Name)), None)
        if not name or name.startswith("__"):
            continue
        is_class = isinstance(node, ast.ClassDef)
        line = lines[node.lineno - 1]
        column = line.index(b" " + name.encode(), node.col_offset) + 1 if hasattr(node, "name") else node.col_offset
        words = [starts[one.lineno - 1] + one.col_offset for one in ast.walk(node) if isinstance(one, ast.Name)]
        at = starts[node.lineno - 1] + column
        declarations[file, node.lineno, name] = {
            "file": str(file.relative_to(root)), "name": name, "owner": owner, "users": [],
            "at": at, "inner": max(words, default=at),
        }
        if is_class and not owner:
            declare(file, starts, lines, node.body, name)


for file in files:
    lines = file.read_bytes().splitlines(keepends=True)
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line))
    declare(file, starts, lines, ast.parse(file.read_bytes()).body)

names = {name for _, _, name in declarations}
for file in files:
    for word in jedi.Script(path=file, project=project).get_names(all_scopes=True, references=True):
        for found in word.goto(follow_imports=True) if word.name in names else []:
            declaration = declarations.get((found.module_path, found.line, found.name))
            if declaration:
                declaration["users"].append(str(file.relative_to(root)))

json.dump({"files": [str(file.relative_to(root)) for file in files], "declarations": [*declarations.values()]}, sys.stdout)
