"""The wrapper: limits, the user's files, other interpreters' hooks, signals and bad input."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import SCRIPTS
from rehearsing import found

LOOP = """
    import sys, torch
    weight = torch.ones(1, device="npu", requires_grad=True)
    optimizer = torch.optim.SGD([weight]) if "optimizer" in sys.argv else None
    loader = torch.utils.data.DataLoader(range(5), num_workers=1, persistent_workers=True)
    try:
        for epoch in range(2):
            for batch in loader:
                weight.sum().backward()
                if optimizer and batch % 2:
                    optimizer.step()
                print(epoch, int(batch), end=";")
        print("done", end=";")
    finally:
        print("finally")
"""


@pytest.mark.parametrize(
    ("flags", "argument", "output", "note"),
    [
        ("--batches 2 --steps 9", "optimizer", "0 0;0 1;1 0;1 1;done;", "--steps 9 never applied: the script made 2"),
        ("--steps 2 --batches 5", "optimizer", "0 0;0 1;0 2;0 3;", "--batches 5 never applied"),
        ("--steps 2", "none", "0 0;0 1;", "--steps 2 cut the run short"),
    ],
)
def test_limits(rehearse, flags, argument, output, note):
    result = rehearse(f"--to ascend {flags}", f"python train.py {argument}", script=LOOP, status=0)
    assert result.stdout == f"{output}finally\n"
    assert note in result.stderr


def state_of(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)

    return {path: describe(path) for path in folder.rglob("*")}


def test_files_that_were_there_come_back_even_after_a_crash(rehearse, project, tmp_path):
    names = (
        "saved.pt tensors.st written appended removed renamed replaced truncated linked read old/a old/deep/b moved/c"
    )
    folder = project({name: name for name in names.split()}, "work")
    (folder / "latest").symlink_to("saved.pt")
    os.link(folder / "linked", folder / "same")
    (folder / "written").chmod(0o640)
    before = state_of(folder)
    script = """
        import os, pathlib, shutil, safetensors.torch, torch
        os.chdir("work")
        torch.save(torch.ones(1, device="npu"), "latest")
        assert torch.load("saved.pt").item() == 1
        safetensors.torch.save_file({"a": torch.ones(1)}, "tensors.st")
        pathlib.Path("written").write_text("first")
        pathlib.Path("written").write_text("second")
        print("more", file=open("appended", "a"), flush=True)
        shutil.copyfile("read", "linked")
        os.remove("removed"), os.remove("latest"), os.truncate("truncated", 0), shutil.rmtree("old")
        os.replace("renamed", "replaced")
        os.rename("moved", "../elsewhere")
        torch.save(1, "../new.pt"), torch.save(2, "../new.pt")
        torch.ones(1).npu().lgamma()
        os.abort()
    """
    result = rehearse("--to ascend", script=script, status=128 + signal.SIGABRT)
    assert state_of(folder) == before
    assert (tmp_path / "new.pt").exists()
    assert (tmp_path / "offramp-rehearsal/1/work/written").read_text() == "second"
    assert "offramp-rehearsal/1/work/saved.pt" in result.report["summary"]["rehearsed_files"]
    assert "work/read" not in result.report["summary"]["restored_files"]
    assert "Put back work/appended; the rehearsal's version is offramp-rehearsal/1/work/appended." in result.stderr
    assert found(result, "advice") == [("fallback", 14)] and result.report["summary"]["fallback_ops"] == 1


def start_waiting(tmp_path, preamble=""):
    (tmp_path / "weights").write_text("real")
    script = f"import time\n{preamble}\nopen('weights', 'w').close()\nprint(flush=True)\ntime.sleep(100)"
    (tmp_path / "train.py").write_text(script)
    command = [SCRIPTS / "offramp", "rehearse", "--to", "ascend", "-r", "report", "--", sys.executable, "train.py"]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True)
    process.stdout.readline()
    return process


def test_ctrl_c_keeps_the_findings_so_far(tmp_path):
    process = start_waiting(tmp_path, "import torch; torch.ones(1).npu().lgamma()")
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    assert [finding["line"] for finding in json.loads((tmp_path / "report/report.json").read_text())["findings"]] == [2]
    assert (tmp_path / "weights").read_text() == "real"


def test_signal_to_the_wrapper_reaches_the_command(tmp_path):
    process = start_waiting(tmp_path, "import signal; signal.signal(signal.SIGTERM, lambda *_: exit(7))")
    process.terminate()
    assert process.wait(60) == 7


def test_files_come_back_when_the_wrapper_is_killed(tmp_path):
    process = start_waiting(tmp_path)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + 60
    while (tmp_path / "weights").read_text() != "real":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_command_keeps_its_streams_path_and_sitecustomize(rehearse, project):
    project({"sitecustomize.py": "import builtins; builtins.greeting = 'hello'", "data/__init__.py": "name = 'mine'"})
    script = """
        import data, importlib.util, sys
        print(greeting, data.name, input(), bool(importlib.util.find_spec("torch_npu")), "torch" in sys.modules)
        sys.exit(5)
    """
    command = ["sh", "-c", "PYTHONPATH=project python train.py"]
    result = rehearse("--to ascend", command, script=script, input="typed\n", status=5)
    assert result.stdout == "hello mine typed True False\n"
    assert result.report["summary"]["command_status"] == 5


def test_exception_is_reported_on_the_users_line(rehearse):
    script = """
        import torch
        def clear():
            torch.hpu.empty_cache()
        clear()
    """
    result = rehearse("--to gaudi", script=script, status=1)
    assert found(result, "manual") == [("crash", 3)]
    assert "habana_frameworks lacks this name" in result.stderr


def test_command_without_python_proves_nothing(rehearse):
    assert found(rehearse("--to ascend", "true", status=1), "manual") == [("nothing-ran", 1)]


def assert_refused(result, words):
    assert result.returncode == 2 and words in result.stderr
    assert len([line for line in result.stderr.splitlines() if "building" not in line]) == 1, result.stderr


def test_bad_usage_is_refused(rehearse):
    assert_refused(rehearse("--to portable", "true"), "needs one chip")
    assert_refused(rehearse("--to ascend", "no-such-program"), "cannot run no-such-program")
    assert_refused(rehearse("--to ascend --batches 0", "true"), "--batches")
    assert_refused(rehearse("--to ascend --devices 65", "true"), "--devices")
    assert_refused(rehearse("--to ascend", []), "COMMAND")


def test_missing_or_old_torch_is_refused(rehearse, project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    assert_refused(rehearse("--to ascend", "bare/bin/python train.py", script="import torch"), "torch is not installed")
    old = project({"torch/__init__.py": "", "torch/version.py": "__version__ = '2.6.0+cpu'"})
    assert_refused(rehearse("--to ascend", env={"PYTHONPATH": str(old)}), "needs torch 2.7 or later, and this is 2.6")


def test_missing_or_failing_compiler_is_refused(rehearse, tmp_path):
    for variables, words in [
        ({"PATH": str(SCRIPTS)}, "no C++ compiler"),
        ({"CXX": "no-such-c++"}, "is missing: no-such-c++"),
        ({"CXX": "false"}, "could not build"),
    ]:
        environment = {"XDG_CACHE_HOME": str(tmp_path / "cache"), **variables}
        assert_refused(rehearse("--to ascend", script="import torch", env=environment), words)
    assert [path.name.split("-")[0] for path in (tmp_path / "cache/offramp").iterdir()] == ["runtime"]


@pytest.mark.extended
@pytest.mark.parametrize("cache", ["corrupt", "unwritable"])
def test_first_uses_at_once_build_once_whatever_the_cache_holds(offramp, tmp_path, cache):
    def use(variables):
        command = ["python", "-c", "import torch; torch.ones(1, device='npu')"]
        return offramp("rehearse", "--to", "ascend", "--", *command, env=variables, status=0).stderr.count("building")

    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    if cache == "unwritable":
        (tmp_path / "cache").write_text("a file, which stops root too")
        assert use(environment) == 1
        return
    loaded = "import torch; torch.ones(1, device='npu'); print(open('/proc/self/maps').read())"
    maps = offramp("rehearse", "--to", "ascend", "--", "python", "-c", loaded, status=0).stdout
    library = Path(re.search(r"/.*/device-.*\.so", maps)[0])
    (tmp_path / "cache/offramp").mkdir(parents=True)
    (tmp_path / "cache/offramp" / library.name).write_bytes(library.read_bytes()[:-1000])
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(use, [environment] * 3)) == 1


def test_threads_that_start_at_once_all_run(rehearse):
    script = """
        import sys, threading, torch
        torch.ones(1).npu()
        sys.setswitchinterval(1e-6)
        done = []
        def start_many():
            for _ in range(300):
                threading.Thread(target=done.append, args=[1]).start()
        starters = [threading.Thread(target=start_many) for _ in range(8)]
        [thread.start() for thread in starters]
        while threading.active_count() > 1:
            pass
        print(len(done))
    """
    assert rehearse("--to ascend", script=script, status=0).stdout == "2400\n"
