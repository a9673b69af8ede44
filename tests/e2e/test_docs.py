"""The commands in the docs work as printed, and their links lead somewhere."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import command_environment

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("*.md", "data/*.md", "docs/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}


def session(page):
    """Each command of the page's `console` blocks, with the output shown under it."""
    text = "".join(re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)


def pattern_of(shown):
    """`...` stands for any text. Decimal numbers may differ, as they depend on the CPU."""
    literal = ".*".join(map(re.escape, re.split(r"\n?^\.\.\.$\n?|\.\.\.", shown, flags=re.MULTILINE)))
    return re.sub(r"\d+\\\.\d{3,}", r"\\d+\\.\\d+", literal)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if session(page)])
def test_console_blocks_run_as_printed(tmp_path, name):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for command, shown in session(PAGES[name]):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
        done = subprocess.run(["bash", "-c", command], cwd=tmp_path, env=command_environment(), **options)
        status = re.search(r"# exits (\d+)$", command)
        assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{done.stdout}"
        assert not shown or re.fullmatch(pattern_of(shown), done.stdout, re.DOTALL), f"{command}\n{done.stdout}"


def test_every_other_command_has_real_flags(offramp):
    lines = {line for page in PAGES.values() for line in re.findall(r"(?:^|[`$] ?|-- )offramp ([a-z_][^`\n]*)", page)}
    lines |= {line for page in PAGES.values() for line in re.findall(r"^offramp ([a-z_]+ .*-.*)", page, re.MULTILINE)}
    helps, checked = {}, 0
    for line in sorted(lines):
        words = line.partition(" -- ")[0].split()
        command = tuple(words[: 2 if words[0] == "ranktable" else 1])
        helps.setdefault(command, offramp("help", *command).stdout)
        for flag in re.findall(r" (--?[a-z][\w-]*)", " ".join(words)):
            assert re.search(rf"[ ,]{flag}\b", helps[command]), line
            checked += 1
    assert checked > 50


def test_links_lead_somewhere():
    broken = []
    for name, page in PAGES.items():
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page)
        ):
            target = (ROOT / name).parent / file if file else ROOT / name
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if target.is_file() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{name}: {file}#{anchor}")
    assert broken == []
