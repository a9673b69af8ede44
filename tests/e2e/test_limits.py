"""Input of an extreme shape is handled, or refused with its cause, within a cap on memory and CPU time."""

import json
import os
import resource
import zipfile

import pytest
from test_compare import RELEASED
from test_port_command import SCRIPT, contents, one_line

MEBIBYTE = 2**20
LONG = 10_000_000
DEEP = 10_000
NESTED = "[" * DEEP + "]" * DEEP
ODD_NAMES = ["with space", "c++", "训练", "two\nlines", "-dash", "$(touch x);'\""]


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2048 * MEBIBYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.fixture
def capped(offramp):
    return lambda *arguments, **options: offramp(*arguments, preexec_fn=cap, timeout=120, **options)


def notebook(source):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": source}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


PORTED = {
    "a long string": lambda: f"{SCRIPT}text = '{'a' * LONG}'\n",
    "a long comment": lambda: f"{SCRIPT}# {'cuda ' * (LONG // 5)}\n",
    "a long list": lambda: f"{SCRIPT}values = [{'0.12345678901234, ' * (LONG // 18)}]\n",
    "many edits on one line": lambda: SCRIPT + "x.cuda(); " * 20_000 + "\n",
    "a long chain of names": lambda: SCRIPT + "".join(f"x{n + 1} = x{n}\n" for n in range(20_000)) + "x.to(x20000)\n",
    "many branches": lambda: f"{SCRIPT}if a: pass\n" + "elif x.is_cuda: pass\n" * 2_000,
}


@pytest.mark.parametrize("case", PORTED)
def test_large_python_is_ported(capped, project, tmp_path, case):
    capped("port", project({"a.py": PORTED[case]().encode()}), "--to", "ascend", "-o", "out", "-r", "report", status=0)
    assert ".cuda()" not in (tmp_path / "out/a.py").read_text()
    assert (tmp_path / "report/report.html").stat().st_size < 50 * MEBIBYTE


REPORTED = {
    "brackets.py": lambda: f"{SCRIPT}y = {NESTED}\n",
    "unclosed.py": lambda: SCRIPT + "y = " + "(" * DEEP,
    "calls.py": lambda: SCRIPT + "y = x" + ".cuda()" * DEEP + "\n",
    "sum.py": lambda: SCRIPT + "y = x" + " + x" * DEEP + "\n",
    "cell.ipynb": lambda: notebook(f"{SCRIPT}y = {NESTED}\n"),
    "metadata.ipynb": lambda: notebook(SCRIPT).replace('"metadata": {}', f'"metadata": {NESTED}'),
    "deep.json": lambda: f'{{"device": "cuda", "a": {NESTED}}}',
    "deep.yaml": lambda: f"device: cuda\na: {NESTED}\n",
    "deep.toml": lambda: f'device = "cuda"\na = {NESTED}\n',
    "deep.sh": lambda: "echo " + "$(" * DEEP + "python a.py --device cuda" + ")" * DEEP + "\n",
    "long.sh": lambda: f"python a.py --device cuda {'a' * LONG}\n",
    "requirements.txt": lambda: f"torch\n{'a' * LONG}\n",
    "Makefile": lambda: f"a:\n\tnvcc {'a' * LONG}\n",
    "Dockerfile": lambda: f"FROM nvidia/cuda\nRUN {'a' * LONG}\n",
    "deep.cu": lambda: "__global__ void f() " + "{" * DEEP + "}" * DEEP,
    "long.cu": lambda: f"__global__ void f() {{}} {'a ' * (LONG // 2)}",
}


@pytest.mark.parametrize("name", REPORTED)
def test_no_extreme_file_passes_in_silence(capped, project, name):
    result = capped("scan", project({name: REPORTED[name]().encode()}), "--to", "ascend", "--format", "json")
    assert result.returncode in (0, 1), result.stderr
    assert name in {finding["path"] for finding in result.findings}


# Each reader of a single file, as its command line and the file's name.
READERS = {
    "ranktable check FILE": "table.json",
    "ranktable new --merge FILE": "table.json",
    "ranktable new --hostfile FILE": "hosts",
    "ranktable new --hccn-conf FILE": "hccn.conf",
    "launch --to ascend --dry-run --rank-table FILE -- true": "table.json",
    "scan project --to ascend --baseline FILE": "baseline.json",
    "scan project --to ascend": "project/offramp.toml",
    "compare FILE FILE": "pack.zip",
}
SPOILERS = {
    "a long line": lambda path: path.write_text("a" * LONG),
    "deep nesting": lambda path: path.write_text(f"a = {NESTED}" if path.suffix == ".toml" else f'{{"a": {NESTED}}}'),
    "a terabyte": lambda path: (path.touch(), os.truncate(path, 2**40)),
    "no end": lambda path: path.symlink_to("/dev/zero"),
    "a link loop": lambda path: path.symlink_to(path.name),
    "a pipe": os.mkfifo,
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("command", READERS)
def test_an_unusable_file_gets_one_short_line(capped, project, tmp_path, command, spoiler):
    project({"a.py": SCRIPT})
    name = READERS[command]
    SPOILERS[spoiler](tmp_path / name)
    line = one_line(capped(*command.replace("FILE", name).split()))
    assert os.path.basename(name) in line and len(line) < 1000


def pack_with(path, member, text):
    with zipfile.ZipFile(RELEASED) as sound, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as pack:
        for name in sound.namelist():
            pack.writestr(name, sound.read(name).replace(b"{", b'{"a": %s, ' % text.encode(), name == member))
    return path


def test_a_pack_may_nest_deeply_but_not_grow_without_end(capped, tmp_path):
    capped("compare", pack_with(tmp_path / "deep.zip", "env.json", NESTED), RELEASED, status=0)
    large = pack_with(tmp_path / "large.zip", "env.json", "0" * 65 * MEBIBYTE)
    assert "`env.json` is over 64 MiB" in one_line(capped("compare", large, RELEASED))


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_works_in_every_place(offramp, tmp_path, name):
    here = tmp_path / name
    (here / name).mkdir(parents=True)
    (here / name / f"{name}.py").write_text(SCRIPT)

    def run(*arguments, status=0):
        return offramp(*arguments, cwd=here, status=status)

    path = f"./{name}"
    ported = run("port", path, "--to", "ascend", "-o", f"{path}.out", "-r", f"{path}.report", "--format", "json")
    assert {finding["path"] for finding in ported.findings} == {f"{name}.py"}
    assert b".npu()" in contents(here)[f"{name}.out/{name}.py"]
    run("ranktable", "new", "--server-id", "a", "--device-ips", "127.0.1.1", "-o", f"{path}.json")
    launch = ["launch", "--to", "ascend", "--rank-table", f"{path}.json", "--log-dir", f"{path}.logs"]
    run(*launch, "--", "sh", "-c", 'test -f "$RANK_TABLE_FILE" && echo "$0"', name)
    assert (here / f"{name}.logs/rank-0.log").read_text() == f"{name}\n"
    (here / f"{name}.yaml").write_text("lr: 0.1\n")
    run("snapshot", "-o", f"{path}.zip", f"{path}.yaml")
    run("compare", f"{path}.zip", f"{path}.zip", "-o", f"{path}.result")
    assert not list(tmp_path.rglob("x"))
