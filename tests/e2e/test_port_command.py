"""Where `port` writes, what it copies, and what it refuses."""

import os
import resource
import subprocess

import pytest

SCRIPT = "import torch\nx = torch.ones(1).cuda()\n"
NEEDS_SUPPORT = "import torch\nprint(torch.cuda.get_device_capability())\n"


def contents(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file() and ".git" not in p.parts}


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit(root):
    git(root, "init")
    git(root, "add", "-A")
    git(root, "commit", "-m", "start")


def one_line(result):
    assert result.returncode == 2 and result.stdout == ""
    assert result.stderr.startswith("offramp: ") and result.stderr.count("\n") == 1
    return result.stderr


def test_copy_is_ported_and_shares_nothing_with_the_input(offramp, project, tmp_path):
    root = project({"train.py": SCRIPT, "data/labels.txt": "cuda\n", "训练 c++/a\nb.py": SCRIPT})
    (root / "empty").mkdir()
    before = contents(root)
    offramp("port", root, "--to", "ascend", "-o", "deep/out", status=0)
    out = tmp_path / "deep/out"
    assert contents(root) == before
    assert ".npu()" in (out / "train.py").read_text() and ".npu()" in (out / "训练 c++/a\nb.py").read_text()
    assert (out / "empty").is_dir() and (out / "data/labels.txt").stat().st_nlink == 1
    assert offramp("port", out, "--to", "ascend", "--diff", status=0).stdout == ""


def test_bytes_and_modes_survive(offramp, project, tmp_path):
    files = {
        "bom.py": b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode(),
        "gbk.py": ("# coding: gbk\n# 训练\n" + SCRIPT).encode("gbk"),
        "UPPER.PY": SCRIPT.encode(),
        "tool": b"#!/usr/bin/env python3\n" + SCRIPT.encode(),
    }
    root = project({**files, "LICENSE": SCRIPT})
    (root / "tool").chmod(0o751)
    offramp("port", root, "--to", "ascend", "-o", "out", status=0)
    ported = contents(tmp_path / "out")
    for name, text in files.items():
        end = b"\r\n" if b"\r" in text else b"\n"
        assert ported[name] == text.replace(b"cuda", b"npu").replace(
            b"torch" + end, b"torch%simport torch_npu%s" % (end, end)
        )
    assert ported["LICENSE"] == SCRIPT.encode()
    assert (tmp_path / "out/tool").stat().st_mode & 0o777 == 0o751


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary"]])
def test_diff_applies_and_equals_the_copy(offramp, project, tmp_path, tool):
    spread = "import torch\n" + "".join("pass\n" * gap + "torch.ones(1).cuda()\n" for gap in range(9))
    files = {"a b.py": spread, 'q"\n.py': SCRIPT, "crlf.py": SCRIPT.replace("\n", "\r\n").encode()}
    root = project({**files, "pkg/new.py": NEEDS_SUPPORT, "requirements.txt": "torch"})
    patch = offramp("port", root, "--to", "ascend", "--diff", text=False).stdout
    offramp("port", root, "--to", "ascend", "-o", "out")
    subprocess.run(tool, input=patch, cwd=root, check=True)
    assert contents(root) == contents(tmp_path / "out")


def test_diff_goes_inside_a_json_report(offramp, project):
    result = offramp("port", project({"a.py": SCRIPT}), "--to", "ascend", "--diff", "--format", "json", status=0)
    assert "+x = torch.ones(1).npu()" in result.json["summary"]["diff"]


def test_one_file_takes_its_support_module_along(offramp, project, tmp_path):
    root = project({"a.py": NEEDS_SUPPORT, "other.py": SCRIPT})
    offramp("port", root / "a.py", "--to", "ascend", "-o", "first")
    assert set(contents(tmp_path / "first")) == {"a.py", "device_compat.py"}
    offramp("port", "first/a.py", "--to", "ascend", "-o", "second/a.py")
    assert contents(tmp_path / "second") == contents(tmp_path / "first")
    assert "already exists" in one_line(offramp("port", root / "a.py", "--to", "ascend", "-o", "second/a.py"))


def test_huawei_spelling(offramp, project, tmp_path):
    project({"a.py": SCRIPT})
    project({"kept.txt": "x"}, "parent")
    summary = offramp("port", "-i", "project/", "-o", "parent", "-v", "2.1.0", "--format", "json", status=0).json[
        "summary"
    ]
    assert (summary["target"], summary["torch"]) == ("ascend", "2.1")
    assert set(contents(tmp_path / "parent")) == {"kept.txt", "project/a.py"}
    offramp("scan", "--input", "project", "--output", "reports", "--version", "2.8.0", status=1)
    assert (tmp_path / "reports/project/report.xlsx").exists()
    assert "inside the input" in one_line(offramp("scan", "-i", "project", "-o", "."))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone\x1b[2J\n", "-o", "out"], "gone\\x1b[2J\\x0a: No such file"),
        (["project", "-o", "full"], "not empty"),
        (["project", "-o", "full/x.txt"], "already exists"),
        (["project", "-o", "project/out"], "inside the input"),
        (["project", "-o", "alias/out"], "inside the input"),
        (["project", "-o", "full/x.txt/out"], "Not a directory"),
        (["project", "-o", "out", "-r", "full/x.txt"], "is a file"),
        (["project"], "-o DIR, --diff or --in-place"),
        (["project", "-o", "out", "--in-place"], "excludes"),
        (["project", "--in-place"], "--force"),
        (["full", "-o", "out"], "nothing to check"),
        (["pipe.py", "-o", "out"], "neither a file nor a folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(offramp, project, tmp_path, arguments, cause):
    (tmp_path / "alias").symlink_to(project({"a.py": SCRIPT}))
    project({"x.txt": "x"}, "full")
    os.mkfifo(tmp_path / "pipe.py")
    before = sorted(tmp_path.rglob("*")), contents(tmp_path)
    assert cause in one_line(offramp("port", *arguments, "--to", "ascend"))
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == before


@pytest.mark.parametrize("name", ["b.py", "notes.txt"])
def test_an_unreadable_file_stops_the_port(offramp, project, tmp_path, name):
    root = project({"a.py": SCRIPT, name: SCRIPT})
    (root / name).chmod(0)
    # Root reads everything, unless it gives up that right.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    result = offramp("port", root, "--to", "ascend", "-o", "out", prefix=prefix)
    assert f"{name}: Permission denied" in one_line(result)
    assert os.listdir(tmp_path) == ["project"]


@pytest.mark.parametrize("where", [["-o", "new/out"], ["-o", "empty"], ["--in-place", "--force"]])
def test_a_failed_write_leaves_nothing(offramp, project, tmp_path, where):
    root = project({"a.py": SCRIPT, "z.py": SCRIPT + "pass\n" * 2000})
    (tmp_path / "empty").mkdir()
    before = sorted(tmp_path.rglob("*")), contents(tmp_path)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "z.py: File too large" in one_line(
        offramp("port", root, "--to", "ascend", *where, preexec_fn=limit_file_size)
    )
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == before


def test_a_full_stdout_is_an_error(offramp, project):
    with open("/dev/full", "w") as full:
        result = offramp("port", project({"a.py": SCRIPT}), "--to", "ascend", "--diff", stdout=full, status=2)
    assert "No space left" in result.stderr


def test_what_cannot_be_read_is_copied_and_reported(offramp, project, tmp_path):
    huge = b"#" * (16 * 2**20 + 1)
    root = project({"bad.py": "import torch\ndef f(:\n  x.cuda()\n", "huge.py": huge, "bad.ipynb": '{"cells": ['})
    findings = offramp("port", root, "--to", "ascend", "-o", "out", "--format", "json", status=1).findings
    assert [(f["path"], f["level"]) for f in findings] == [(n, "manual") for n in ("bad.ipynb", "bad.py", "huge.py")]
    assert contents(tmp_path / "out") == contents(root)


def test_in_place_needs_git_to_hold_each_file(offramp, project):
    root = project({"a.py": SCRIPT, "notes.txt": "x"})
    commit(root)
    for spoil in ([], ["update-index", "--assume-unchanged", "a.py"]):
        if spoil:
            git(root, *spoil)
        (root / "a.py").write_text(SCRIPT + "# mine\n")
        assert "a.py" in one_line(offramp("port", root, "--to", "ascend", "--in-place"))
    git(root, "update-index", "--no-assume-unchanged", "a.py")
    commit(root)
    (root / "new.py").write_text(SCRIPT)
    (root / "notes.txt").write_text("changed, but not by the port")
    assert "new.py" in one_line(offramp("port", root, "--to", "ascend", "--in-place"))
    assert ".cuda()" in (root / "a.py").read_text()
    offramp("port", root, "--to", "ascend", "--in-place", "--exclude", "new.py", status=0)
    offramp("port", root, "--to", "ascend", "--in-place", "--force", status=0)
    assert ".npu()" in (root / "a.py").read_text() and ".npu()" in (root / "new.py").read_text()


def test_links_never_lead_out_of_the_copy(offramp, project, tmp_path):
    outside = project({"shared.py": SCRIPT}, "outside")
    root = project({"src/a.py": SCRIPT})
    links = {"b.py": root / "src/a.py", "src/up": "..", "loop": "loop", "data": outside, "c.py": outside / "shared.py"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.py")
    summary = offramp("port", root, "--to", "ascend", "-o", "out", "--format", "json", status=0).json["summary"]
    out = tmp_path / "out"
    assert [entry.split()[0] for entry in summary["left_out"]] == ["data", "loop", "pipe.py"]
    assert (out / "b.py").resolve() == out / "src/a.py" and (out / "src/up").resolve() == out
    assert not (out / "c.py").is_symlink() and ".npu()" in (out / "c.py").read_text()
    assert "outside" in one_line(offramp("port", root, "--to", "ascend", "--in-place", "--force"))
    assert (outside / "shared.py").read_text() == SCRIPT


def test_ignored_and_excluded_files_are_copied_unchanged(offramp, project, tmp_path):
    names = [
        "a.py",
        "build/b.py",
        "gen_x.py",
        "gen_keep.py",
        "sub/local.py",
        "third/c.py",
        "lib/tracked.py",
        "lib/d.py",
    ]
    patterns = {".gitignore": b"\xef\xbb\xbf/build/\r\ngen_*\r\n!gen_keep.py\r\nlib\r\n", "sub/.gitignore": "local.py"}
    root = project({**dict.fromkeys([*names, "env/lib/e.py"], SCRIPT), **patterns, "env/pyvenv.cfg": ""})
    git(root, "init")
    git(root, "add", "-f", "lib/tracked.py")
    result = offramp("port", "--exclude", "third", root, "--to", "ascend", "-o", "out", "--format", "json", status=0)
    assert result.json["summary"]["changed"] == ["a.py", "gen_keep.py", "lib/tracked.py"]
    assert set(contents(tmp_path / "out")) == {*names, *patterns}
    assert not (tmp_path / "out/.git").exists()
    # A folder that is named on the command line is read, even if its repository ignores it.
    offramp("scan", root / "build", "--to", "ascend", status=1)


@pytest.mark.parametrize("pattern", ["old", "src/old/", "./src/old", "project/src/old", "**/old/*.py"])
def test_spellings_of_an_exclusion(offramp, project, pattern):
    project({"src/old/a.py": SCRIPT, "src/b.py": "pass"})
    offramp("scan", "project", "--to", "ascend", "--exclude", pattern, status=0)


def test_large_data_is_left_out_and_named(offramp, project, tmp_path):
    root = project({"a.py": SCRIPT, "small/x.bin": b"x"})
    (root / "shards").mkdir()
    for name, mebibytes in [("weights.pt", 101), *((f"shards/{i}", 100) for i in range(11))]:
        with open(root / name, "wb") as file:
            file.truncate(mebibytes * 2**20)
    text = offramp("port", root, "--to", "ascend", "-o", "out", status=0).stdout
    assert "weights.pt (over 100 MiB)" in text and "shards (data over" in text
    assert set(contents(tmp_path / "out")) == {"a.py", "small/x.bin"}
