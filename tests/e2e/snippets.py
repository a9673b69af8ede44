"""Reads fixtures/port/*.txt: small projects with what the port must make of each line.

    ## title [-- flags]          starts a case, for Ascend, Gaudi and portable unless it has --to
    ## file: path                starts a file; the first is main.py unless named
    #> targets: text             what the line above becomes; `\\n` separates lines, and no text removes it
    #! targets: level rule       a finding on the line above

Targets are any of ascend, gaudi and portable; `both` is the first two and `all` the three. DEV stands for npu or hpu.
A line without `#>` must stay as it is, and every `manual` finding must be listed.
"""

import dataclasses
import re
from pathlib import Path

DEVICES = {"ascend": "npu", "gaudi": "hpu", "portable": ""}
GROUPS = {"both": ["ascend", "gaudi"], "all": list(DEVICES)}
ADDED_IMPORT = re.compile(
    r"\s*(import torch_npu|import habana_frameworks.* as htcore|(from \S+ )?import device_compat)$"
)


@dataclasses.dataclass
class Snippet:
    title: str
    target: str
    flags: list
    files: dict = dataclasses.field(default_factory=dict)
    expected: dict = dataclasses.field(default_factory=dict)
    findings: set = dataclasses.field(default_factory=set)

    def sources(self):
        return {path: "".join(line + "\n" for line in lines) for path, lines in self.files.items()}


def without_added_imports(lines):
    return [line for line in lines if not ADDED_IMPORT.match(line)]


def read_case(heading, body, target):
    title, _, flags = heading.partition(" -- ")
    snippet = Snippet(title, target, flags.split())
    path = "main.py"
    for line in body.rstrip("\n").split("\n"):
        if line.startswith("## file: "):
            path = line.removeprefix("## file: ")
            snippet.files[path], snippet.expected[path] = [], []
        elif line.startswith(("#> ", "#! ")):
            names, _, text = line[3:].partition(":")
            if not any(target in GROUPS.get(name, [name]) for name in names.split()):
                continue
            if line[1] == "!":
                snippet.findings.add((path, len(snippet.files[path]), *text.split()))
            else:
                text = text.removeprefix(" ")
                snippet.expected[path][-1:] = re.sub(r"\bDEV\b", DEVICES[target], text).split("\\n") if text else []
        else:
            snippet.files.setdefault(path, []).append(line)
            snippet.expected.setdefault(path, []).append(line)
    return snippet


def read_snippets():
    for path in sorted(Path(__file__).parent.glob("fixtures/port/*.txt")):
        _, *parts = re.split(r"^## (?!file: )(.*)\n", path.read_text(), flags=re.MULTILINE)
        for heading, body in zip(parts[::2], parts[1::2]):
            named = re.findall(r"--to (\w+)", heading)
            for target in named or DEVICES:
                yield read_case(re.sub(r" --to \w+", " ", heading.replace(" -- ", " --  ")), body, target)
