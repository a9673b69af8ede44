"""What `port` makes of Python, line by line. The cases are in fixtures/port."""

import ast
import random
import re

import pytest
from snippets import read_snippets, without_added_imports

SNIPPETS = list(read_snippets())


def port(offramp, project, snippet, sources, name="project"):
    root = project({path: text.encode() for path, text in sources.items()}, name)
    ported = root.parent / "out" / "project"
    ported.parent.mkdir()
    result = offramp("port", root, "--to", snippet.target, *snippet.flags, "-o", ported, "--format", "json")
    assert result.returncode in (0, 1), result.stderr
    return ported, result


@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: f"{snippet.title}-{snippet.target}")
def test_snippet(offramp, project, snippet):
    ported, result = port(offramp, project, snippet, snippet.sources())
    for path, lines in snippet.expected.items():
        assert without_added_imports((ported / path).read_text().splitlines()) == without_added_imports(lines)
    found = {(finding["path"], finding["line"], finding["level"], finding["rule"]) for finding in result.findings}
    assert snippet.findings <= found
    assert {finding for finding in found if finding[2] == "manual"} <= snippet.findings
    assert all(finding["remedy"] for finding in result.findings)

    used = set()
    for path in ported.rglob("*.py"):
        ast.parse(path.read_text())
        used |= set(re.findall(r"device_compat(?:\.| import )(\w+)", path.read_text()))
    for support in ported.rglob("device_compat.py"):
        assert all(re.search(rf"^(def |class | *|.* import ){name}\b", support.read_text(), re.M) for name in used)
    assert offramp("port", ported, "--to", snippet.target, *snippet.flags, "--diff").stdout == ""


def rename_alias(text, choose):
    """`import torch` as `import torch as tNN`, with every use."""
    if not re.search(r"^import torch$", text, re.M) or re.search(r"""import torch\.|["']torch|\btorch[,)=]""", text):
        return text, lambda ported: ported
    alias = f"t{choose.randrange(100)}x"
    changed = re.sub(r"(?<!from )\btorch\.", f"{alias}.", text)
    return re.sub(r"^import torch$", f"import torch as {alias}", changed, flags=re.M), (
        lambda ported: ported.replace(f" as {alias}", "").replace(alias, "torch")
    )


def reformat(text, choose):
    """The same program with other spacing, quotes and comments."""
    plain = ast.unparse(ast.parse(text))
    lines = [
        line if re.search("[\"']", line) else line.replace("(", choose.choice(["( ", "(\n"]))
        for line in plain.split("\n")
    ]
    remark = choose.choice(["", "  # on cuda: x.cuda()"])
    return "".join(f"{line}{remark}\n" + "\n" * choose.randrange(2) for line in lines), lambda ported: ported


def change_line_ends(text, choose):
    start, end = choose.choice(["", "\ufeff"]), choose.choice(["\r\n", "\r"])

    def restore(ported):
        assert ported.startswith(start)
        assert "\n" not in ported.replace(end, "")
        return ported.removeprefix(start).replace(end, "\n")

    return start + text.replace("\n", end), restore


@pytest.mark.parametrize("vary", [rename_alias, reformat, change_line_ends])
def test_spelling_does_not_change_what_is_ported(offramp, project, vary):
    choose = random.Random(vary.__name__)
    plain = [snippet for snippet in SNIPPETS if "offramp:" not in "".join(snippet.sources().values())]
    if vary is rename_alias:  # a star import depends on the other module's names
        plain = [case for case in plain if len(case.files) == 1 or "import *" not in "".join(case.sources().values())]
    for number, snippet in enumerate(choose.sample(plain, 60)):
        varied = {path: vary(text, choose) for path, text in snippet.sources().items()}
        usual, _ = port(offramp, project, snippet, snippet.sources(), f"usual{number}/project")
        other, _ = port(
            offramp, project, snippet, {path: text for path, (text, _) in varied.items()}, f"other{number}/project"
        )
        for path, (_, restore) in varied.items():
            got = restore((other / path).read_bytes().decode())
            assert ast.unparse(ast.parse(got)) == ast.unparse(ast.parse((usual / path).read_text())), snippet.title
