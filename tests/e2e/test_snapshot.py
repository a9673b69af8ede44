"""`snapshot` around real training runs, and what `compare` makes of them."""

import json
import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import SCRIPTS

FIXTURES = Path(__file__).parent / "fixtures/pack"
TRAIN = FIXTURES / "train.py"
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1"}


def statuses(result):
    return {check["name"]: check["status"] for check in result.json["checks"]}


def contents(pack):
    with zipfile.ZipFile(pack) as files:
        return {name: json.loads(files.read(name)) for name in files.namelist()}


def plain_output(*command, env=ONE_THREAD):
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_seeded_differences_are_named_and_harmless_ones_pass(offramp, tmp_path):
    cases = runpy.run_path(str(FIXTURES / "seeded.py"))
    assert len(cases["DIFFERENT"]) >= 40 and len(cases["HARMLESS"]) >= 15
    plain_output(sys.executable, FIXTURES / "seeded.py", "offramp", tmp_path)
    for name, (_, cause) in cases["DIFFERENT"].items():
        assert cause in offramp("compare", "base.zip", f"{name}.zip", status=1).stdout.splitlines()[0], name
    for name in cases["HARMLESS"]:
        result = offramp("compare", "base.zip", f"{name}.zip", "--format", "json")
        assert set(statuses(result).values()) == {"pass"}, (name, result.stdout)
    result = offramp("compare", "base.zip", "lr_flag.zip", "--format", "json").json
    assert len(result["causes"]) == 1
    assert any(effect.startswith("the weights differ after step 1") for effect in result["effects"])


def test_recording_changes_nothing_leaves_nothing_and_keeps_no_secret(offramp, tmp_path):
    (tmp_path / "job.yaml").write_text("warmup: 10\ndb:\n  password: planted-in-config\n")
    flags = (
        "--api-key",
        "planted-in-flag",
        "--tracker",
        "https://me:planted-in-url@example.invalid/x",
        "--config=job.yaml",
    )
    env = {"HF_TOKEN": "planted-in-variable", "ANY_NAME": "planted-anywhere", "NCCL_ALGO": "Ring"}
    recorded = offramp("snapshot", "-o", "a.zip", "--", "python", TRAIN, *flags, env=env, status=0)
    assert recorded.stdout == plain_output(sys.executable, TRAIN)
    assert "2 steps of 1 rank\n" in recorded.stderr
    pack = contents(tmp_path / "a.zip")
    assert "planted" not in json.dumps(pack)
    assert pack["env.json"]["NCCL_ALGO"] == "Ring"
    assert pack["hyperparameters.json"]["config.warmup"] == "10"
    assert pack["hyperparameters/rank0/step1.json"]["optimizer.group.momentum"] == "0.9"
    assert pack["weights/rank0/step2.json"]["1.running_mean"]["shape"] == [4]
    assert pack["dataset/rank0/step0.json"]["micro0/loss0/target"]["dtype"] == "int64"
    assert pack["random/rank0/step1.json"]["calls.random.random"] == "1"
    assert "weights/rank0/step3.json" not in pack


@pytest.mark.parametrize("target", ["ascend", pytest.param("gaudi", marks=pytest.mark.extended)])
def test_the_cpu_agrees_with_a_rehearsed_port(offramp, tmp_path, target):
    offramp("port", TRAIN, "--to", target, "-o", "ported.py")
    stopped = offramp(
        "snapshot", "-o", "cpu.zip", "--steps", 3, "--stop", "--", "python", TRAIN, "--dropout=0.5", status=0
    )
    assert stopped.stdout == "step 1\nstep 2\n"
    rehearse = "offramp", "rehearse", "--to", target, "--"
    recorded = offramp("snapshot", "-o", "chip.zip", "--", *rehearse, "python", "ported.py", "--dropout=0.5", status=0)
    assert "rehearsal-sync" not in recorded.stderr
    assert contents(tmp_path / "chip.zip")["env/rank0.json"]["device.type"] in ("npu", "hpu")
    assert contents(tmp_path / "cpu.zip")["env/rank0.json"]["switch.tf32_matmul"] == "true"
    result = offramp("compare", "cpu.zip", "chip.zip", "--format", "json", status=0)
    assert set(statuses(result).values()) == {"pass"}, result.stdout


def test_compilers_and_odd_tensors_work_as_without_it(offramp, tmp_path):
    recorded = offramp("snapshot", "-o", "a.zip", "--", "python", FIXTURES / "awkward.py", status=0)
    assert recorded.stdout == plain_output(sys.executable, FIXTURES / "awkward.py")
    pack = contents(tmp_path / "a.zip")
    assert set(pack["weights/rank0/step2.json"]) >= {"lazy.weight", "sparse", "complex"}
    assert pack["dataset/rank0.json"]["loader.transform.0.p"] == "0.25"
    assert "RuntimeError" in pack["manifest.json"]["problems"]
    assert "private" not in json.dumps(pack)


def test_a_graphs_capture_is_no_step_and_is_left_alone(offramp, tmp_path):
    offramp("port", FIXTURES / "captured.py", "--to", "ascend", "-o", "ported.py", status=0)
    command = "offramp", "rehearse", "--to", "ascend", "--", "python", "ported.py"
    recorded = offramp("snapshot", "-o", "a.zip", "--stop", "--", *command, status=0)
    assert recorded.stdout == "replayed\n"
    assert "2 steps of 1 rank; not recorded: what runs inside a captured graph\n" in recorded.stderr


def test_each_rank_is_recorded(offramp, tmp_path):
    launch = (
        "torchrun",
        "--nproc-per-node",
        2,
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    offramp("snapshot", "-o", "two.zip", "--stop", "--", *launch, TRAIN, env={"GLOO_SOCKET_IFNAME": "lo"}, status=0)
    pack = contents(tmp_path / "two.zip")
    assert pack["weights/rank0/step2.json"]["0.weight"] == pack["weights/rank1/step2.json"]["0.weight"]
    assert pack["hyperparameters/rank1.json"]["run.world_size"] == "2"
    assert "args.nproc_per_node" not in pack["hyperparameters.json"]


def test_the_pack_is_written_while_the_run_goes_on(tmp_path):
    script = "import torch; m = torch.nn.Linear(2, 1); m(torch.ones(2)).backward(); m(torch.ones(2)); input()"
    command = [SCRIPTS / "offramp", "snapshot", "-o", "a.zip", "--steps", "1", "--", sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert any("1 step of 1 rank" in line for line in run.stderr)
        assert "weights/rank0/step1.json" in contents(tmp_path / "a.zip")
        run.communicate("\n")
    assert run.returncode == 0


@pytest.mark.parametrize("lingering", ["true", "until [ -e a.zip ]; do sleep 0.05; done; sleep 0.2"])
def test_a_stopped_run_has_its_say_before_the_pack_is_announced(offramp, lingering):
    script = "import torch; m = torch.nn.Linear(2, 1); m(torch.ones(2)).backward(); m(torch.ones(2))"
    command = "sh", "-c", f"python -c '{script}'; {lingering}; echo last words >&2"
    said = offramp("snapshot", "-o", "a.zip", "--steps", 1, "--stop", "--", *command, status=0).stderr
    assert said.splitlines()[-2:] == ["last words", "offramp: wrote a.zip: 1 step of 1 rank"]


def test_config_checker_takes_the_tutorials_form_on_every_rank(offramp, tmp_path):
    (tmp_path / "train.py").write_text("""
import os, torch
from offramp import ConfigChecker
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
os.environ["RANK"] = "1" if (child := os.fork()) == 0 else "0"
ConfigChecker(model, "a.zip", "pytorch")
for _ in range(2):
    model(torch.ones(2)).backward()
    optimizer.step()
if child:
    os.wait()
    assert ConfigChecker.compare("a.zip", "a.zip", "result")
""")
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True)
    assert {"weights/rank0/step2.json", "weights/rank1/step2.json"} <= set(contents(tmp_path / "a.zip"))
    assert (tmp_path / "result/result.xlsx").exists()


def check_framework(offramp, tmp_path, python, script, loop, env):
    for name, lr in {"a": 0.1, "b": 0.01}.items():
        recorded = offramp("snapshot", "-o", f"{name}.zip", "--", python, script, lr, loop, env=env, status=0)
        assert recorded.stderr.endswith("2 steps of 1 rank\n")
    assert recorded.stdout == plain_output(python, script, "0.01", loop, env={**ONE_THREAD, **env})
    result = offramp("compare", "a.zip", "b.zip", "--format", "json", status=1)
    assert "is 0.1 and 0.01" in result.json["verdict"]
    assert statuses(result) == dict.fromkeys(["env", "pip", "dataset", "random"], "pass") | dict.fromkeys(
        ["weights", "hyperparameters"], "error"
    )
    assert contents(tmp_path / "b.zip")["hyperparameters/rank0/step0.json"]["optimizer.lr"] == "0.01"
    assert contents(tmp_path / "b.zip")["env/rank0.json"]["device.simulated"] == "false"


@pytest.mark.parametrize(
    "backend, loop",
    [
        ("tensorflow", "fit"),
        *(
            pytest.param(*case, marks=pytest.mark.extended)
            for case in [("tensorflow", "batch"), ("tensorflow", "tape"), ("torch", "fit")]
        ),
    ],
)
def test_keras(offramp, tmp_path, backend, loop):
    check_framework(offramp, tmp_path, sys.executable, FIXTURES / "keras_train.py", loop, {"KERAS_BACKEND": backend})


@pytest.mark.extended
def test_mindspore(offramp, tmp_path):
    environment = Path(__file__).parents[2] / "build/mindspore"
    if not (environment / "bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/python", "-m", "pip", "install", "--quiet", "mindspore==2.10.0"], check=True)
    for loop in ("fit", "own"):
        check_framework(offramp, tmp_path, environment / "bin/python", FIXTURES / "mindspore_train.py", loop, {})
