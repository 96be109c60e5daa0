"""Asks rustc which files use each public item of the crate in argv[1]. Further arguments are rustc's.

In a copy, each item is marked as deprecated, so that the compiler warns of every use.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ITEM = re.compile(rb"^( *)pub(?:\(\w+\))? (?:const |unsafe )*(?:fn|struct|enum|trait|type|const|static) (\w+)", re.M)
OWN_MARK = re.compile(rb"#\[deprecated\b.*?\]$", re.M | re.S)
declarations = []


def type_of(impl):
    """The name of the type in the first line of an `impl` block."""
    while (plainer := re.sub(rb"<[^<>]*>", b"", impl)) != impl:
        impl = plainer
    return re.findall(rb"\w+", re.split(rb"\bwhere\b|\{", impl)[0])[-1].decode()


with tempfile.TemporaryDirectory() as scratch:
    copy = Path(shutil.copytree(sys.argv[1], Path(scratch, "crate")))
    for file in sorted(copy.glob("src/**/*.rs")):

        def mark(item):
            block = re.findall(rb"^\w.*", item.string[: item.start()], re.M)[-1:]
            is_member = bool(item[1]) and any(line.startswith(b"impl") for line in block)
            if item[1] and not is_member:
                return item[0]
            owner = type_of(block[0]) if is_member else None
            declarations.append({
                "file": str(file.relative_to(copy)), "name": item[2].decode(), "owner": owner,
                "at": item.start(2), "inner": item.start(2), "users": [],
            })
            return b'#[deprecated = "item %d"] ' % (len(declarations) - 1) + item[0]

        # An item may carry the mark only once. Blanks keep each offset as it is.
        source = OWN_MARK.sub(lambda own: re.sub(rb"[^\n]", b" ", own[0]), file.read_bytes())
        file.write_bytes(ITEM.sub(mark, source))

    flags = ["--test", "--emit=metadata,dep-info", "--error-format=json", "--cap-lints=warn", "--force-warn=deprecated"]
    compiled = subprocess.run(["rustc", "src/lib.rs", *flags, *sys.argv[2:]], cwd=copy, capture_output=True, text=True)
    messages = [json.loads(line) for line in compiled.stderr.splitlines()]
    assert compiled.returncode == 0, [message["rendered"] for message in messages if message["level"] == "error"]
    files = sorted(set(re.findall(r"src/\S+\.rs", Path(copy, "lib.d").read_text())))

for message in messages:
    # A field inherits the mark of its struct, and its use is no use of the struct's name.
    if use := re.match(r"use of deprecated (?!field).*: item (\d+)$", message["message"]):
        declarations[int(use[1])]["users"].append(message["spans"][0]["file_name"])

json.dump({"files": files, "declarations": [one for one in declarations if one["file"] in files]}, sys.stdout)
