"""`compare`, `config_check`, and `snapshot` without a command, on packs that need no training."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from test_snapshot import FIXTURES, contents, statuses

RELEASED = FIXTURES / "version1.zip"


def write_pack(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as pack:
        for name, value in files.items():
            pack.writestr(name, value if isinstance(value, (str, bytes)) else json.dumps(value))


def as_msprobe(**changes):
    """version1.zip as msprobe would have recorded it."""
    ours = contents(RELEASED)

    def figures(tensor):
        return {name: tensor[name] for name in ("max", "min", "mean", "norm")}

    files = {"env": {"PATH": "/bin"}, "pip": f"Torch={ours['pip.json']['torch']}\r\n", "random/rank0.json": {}}
    for step in range(2):
        weights, batch = ours[f"weights/rank0/step{step}.json"], ours[f"dataset/rank0/step{step}.json"]
        files[f"weights/step{step}/rank0/weight.json"] = {f"module.{k}": figures(v) for k, v in weights.items()}
        files[f"dataset/step{step}/rank0/dataset.json"] = {"args": {"0": figures(batch["micro0/call0/args.0"])}}
    return files | changes


def test_a_pack_of_version_1_agrees_with_the_same_run_today(offramp):
    offramp("snapshot", "-o", "now.zip", "--", "python", FIXTURES / "fixed.py", status=0)
    found = statuses(offramp("compare", RELEASED, "now.zip", "--format", "json"))
    assert [found[name] for name in ("dataset", "weights", "hyperparameters", "random")] == ["pass"] * 4


def test_msprobes_pack_against_ours(offramp, tmp_path):
    files = as_msprobe()
    write_pack(tmp_path / "same.zip", files)
    found = statuses(offramp("compare", "same.zip", RELEASED, "--format", "json", status=1))
    assert (found["dataset"], found["weights"], found["hyperparameters"]) == ("pass", "pass", "missing")
    files["weights/step1/rank0/weight.json"]["module.bias"]["max"] = float("nan")
    files["weights/step1/rank0/weight.json"]["module.bias"]["norm"] = float("nan")
    write_pack(tmp_path / "other.zip", files)
    assert "after step 1: one side holds NaN" in offramp("compare", RELEASED, "other.zip", status=1).stdout


def test_the_result_folder(offramp, tmp_path):
    flags = "hyperparameters/hyperparameters_static.json"
    for name, lr in {"a": "0.1", "b": "0.01"}.items():
        settings = {"lr": lr, "hf-token": f"planted-{name}", "prompt": f"=1+{lr}</script>\x1b[2J"}
        write_pack(tmp_path / f"{name}.zip", as_msprobe(env={"MY_KEY": "planted"}, **{flags: settings}))
    result = offramp("-f", "pytorch", "config_check", "-c", "a.zip", "b.zip", "-o", "out", status=1)
    assert result.stdout.startswith("Likely cause: lr is 0.1 and 0.01") and "\x1b" not in result.stdout
    out = tmp_path / "out"
    assert {path.name for path in out.iterdir()} == {"bench", "cmp", "result.xlsx", "report.json", "report.html"}
    assert not any(b"planted" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert "1</script>" not in (out / "report.html").read_text()
    book = openpyxl.load_workbook(out / "result.xlsx")
    assert book.sheetnames == ["summary", "env", "pip", "dataset", "weights", "hyperparameters", "random"]
    assert ("hyperparameters", "error") in book["summary"].values
    assert list(book["dataset"].values)[1] == (0, 0, "args.0", True, 0, 0, 0, 0)
    assert list(book["hyperparameters"].values)[1] == ("command", "lr", "lr", "0.1", "0.01", "pure name", "error")
    assert book["hyperparameters"]["D3"].data_type == "s"

    offramp("compare", RELEASED, RELEASED, "-o", "out", status=0)
    assert not (out / "bench" / flags).exists() and (out / "cmp/manifest.json").exists()


def test_a_folder_of_the_users_is_not_replaced(offramp, project):
    folder = project({"bench/mine.py": "pass"})
    assert "not from an earlier comparison" in offramp("compare", RELEASED, RELEASED, "-o", folder, status=2).stderr
    assert (folder / "bench/mine.py").exists()


@pytest.mark.parametrize(
    "files, cause",
    [
        ({}, "empty"),
        ({"notes.txt": "hello"}, "no pack"),
        ({"env": {}, "../escaped": "x"}, "climbs out"),
        ({"env": {}, "/tmp/escaped": "x"}, "climbs out"),
        ({"env": b" " * 50_000_000}, "zip bomb"),
        ({"manifest.json": {"format": "offramp-pack", "version": 2}}, "newer"),
        ({"env": "{"}, "damaged"),
        ({"env": '{"a":' * 100_000 + "1" + "}" * 100_000}, "nests too deeply"),
        (RELEASED.read_bytes()[:-100], "truncated"),
        (b"", "empty"),
        (b"text", "not a zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_pack(offramp, tmp_path, files, cause):
    (tmp_path / "bad.zip").write_bytes(files) if isinstance(files, bytes) else write_pack(tmp_path / "bad.zip", files)
    result = offramp("compare", RELEASED, "bad.zip", "-o", "out", status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.glob("out/*"))


def changed_pack(path, change):
    files = contents(RELEASED)
    change(files)
    write_pack(path, files)


def test_a_run_that_ended_early_does_not_pass(offramp, tmp_path):
    changed_pack(tmp_path / "short.zip", lambda files: files.pop("weights/rank0/step2.json"))
    assert statuses(offramp("compare", RELEASED, "short.zip", "--format", "json", status=1))["weights"] == "missing"


@pytest.mark.parametrize("lost", ["weights", "dataset"])
def test_a_rank_without_a_section_does_not_pass(offramp, tmp_path, lost):
    def add_rank(files, without="nothing"):
        ranked = [name for name in files if "rank0" in name and not name.startswith(without)]
        files |= {name.replace("rank0", "rank1"): files[name] for name in ranked}

    changed_pack(tmp_path / "whole.zip", add_rank)
    changed_pack(tmp_path / "part.zip", lambda files: add_rank(files, lost))
    assert statuses(offramp("compare", "whole.zip", "part.zip", "--format", "json", status=1))[lost] == "missing"


@pytest.mark.parametrize(("loss", "status"), [("3.1", 0), ("9000", 1), ("nan", 1), ("inf", 1)])
def test_other_random_numbers_excuse_only_a_likely_loss(offramp, tmp_path, loss, status):
    for device, value in (("cpu", "2.3"), ("npu", loss)):
        files = contents(RELEASED)
        files["env/rank0.json"]["device.type"] = device
        files["random/rank0.json"]["device_draws"] = "true"
        files["hyperparameters/rank0.json"]["observed.first_loss"] = value
        write_pack(tmp_path / f"{device}.zip", files)
    offramp("compare", "cpu.zip", "npu.zip", status=status)


@pytest.mark.parametrize(
    "device, draws, share, status",
    [("cpu", False, 1e-5, "pass"), ("cpu", False, 0.02, "error"), ("npu", False, 0.02, "pass"),
     ("npu", False, 0.2, "warning"), ("npu", False, 1, "error"), ("npu", True, 1, "warning"),
     ("npu", True, 1000, "error")],
)  # fmt: skip
def test_how_far_weights_may_part(offramp, tmp_path, device, draws, share, status):
    def change(files):
        files["env/rank0.json"]["device.type"] = device
        files["random/rank0.json"] |= {"device_draws": "true"} if draws else {}
        first, last = (files[f"weights/rank0/step{step}.json"]["weight"] for step in (0, 2))
        last["hash"] = "0" * 16
        last["norm"] += share * abs(last["norm"] - first["norm"])

    changed_pack(tmp_path / "other.zip", change)
    assert statuses(offramp("compare", RELEASED, "other.zip", "--format", "json"))["weights"] == status


def two_runs(tmp_path, share, *sides, layer="Linear"):
    """0.zip and 1.zip, with these switches, whose weights part by a share of their move."""
    for number, switches in enumerate(sides):
        files = contents(RELEASED)
        files["env/rank0.json"] |= switches
        for name in files:
            if "seed.torch" in files[name]:
                files[name]["seed.torch"] = "1"
        files["hyperparameters/rank0.json"]["model.type"] = layer
        first, last = (files[f"weights/rank0/step{step}.json"]["weight"] for step in (0, 2))
        last["hash"] = str(number) * 16
        last["norm"] += number * share * abs(last["norm"] - first["norm"])
        write_pack(tmp_path / f"{number}.zip", files)


GPU, NPU = {"device.type": "cuda"}, {"device.type": "npu", "switch.hf32_conv": "true"}
REHEARSED = NPU | {"device.simulated": "true"}


@pytest.mark.parametrize(("other", "status"), [(NPU, "pass"), (REHEARSED, "error")])
def test_a_real_chip_rounds_otherwise_than_its_rehearsal(offramp, tmp_path, other, status):
    two_runs(tmp_path, 0.02, REHEARSED, other)
    assert statuses(offramp("compare", "0.zip", "1.zip", "--format", "json"))["weights"] == status


@pytest.mark.parametrize(
    ("sides", "layer", "words"),
    [
        ((GPU, REHEARSED), "Conv2d", "rounding of TF32 convolutions this far"),
        ((GPU, NPU), "Conv2d", "rounding of HF32 convolutions and TF32 convolutions this far"),
        ([side | {"switch.autocast": "bfloat16"} for side in (GPU, NPU)], "Linear", "rounding of autocast this far"),
        ((GPU, NPU), "Linear", "0.0001 times the learning rate"),
        ((GPU, GPU), "Conv2d", "start: look at the gradients"),
        (({}, REHEARSED), "Conv2d", "start: look at the gradients"),
    ],
)
def test_coarse_arithmetic_is_named_and_excuses_nothing(offramp, tmp_path, sides, layer, words):
    two_runs(tmp_path, 1, *sides, layer=layer)
    assert words in offramp("compare", "0.zip", "1.zip", status=1).stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("device", "share", "status"), [("hpu", 1e-4, "warning"), ("hpu", 0.1, "error"), ("cpu", 1e-4, "error")]
)
def test_labels_that_a_device_computed_may_be_rounded_otherwise(offramp, tmp_path, device, share, status):
    for name, kind, norm in (("a.zip", "cpu", 1), ("b.zip", device, 1 + share)):
        files = contents(RELEASED)
        files["env/rank0.json"] |= {"device.type": kind, "device.simulated": str(kind != "cpu").lower()}
        figures = dict.fromkeys(("min", "max", "mean", "norm"), norm)
        labels = {"dtype": "float32", "shape": [1], "hash": name, "sketch": [norm], **figures}
        files["dataset/rank0/step0.json"]["micro0/loss0/target"] = labels
        write_pack(tmp_path / name, files)
    assert statuses(offramp("compare", "a.zip", "b.zip", "--format", "json"))["dataset"] == status


SCRIPT = """#!/bin/bash
export NCCL_ALGO=Ring WANDB_API_KEY=planted-key
LR=${LR:-%s}
MICRO=4
ARGS="--bf16 --adam-beta1 0.9 \\
  --global-batch $((MICRO * 8))"
torchrun --nproc_per_node=8 --master_port %s train.py $ARGS --lr $LR -b=2 --token $WANDB_API_KEY optim.decay=0.1
"""


def test_without_a_command(offramp, tmp_path):
    (tmp_path / "a.sh").write_text(SCRIPT % (0.1, 1234))
    (tmp_path / "b.sh").write_bytes(b"\xef\xbb\xbf" + (SCRIPT % ("1e-1", 4321)).replace("\n", "\r\n").encode())
    (tmp_path / "c.sh").write_text(SCRIPT % (0.01, 1234))
    (tmp_path / "a.yaml").write_text("optimizer: {learning_rate: 3, betas: [0.9, 0.95]}\n")
    (tmp_path / "b.toml").write_text("[optimizer]\nlr = 3\nbetas = [0.9, 0.95]\n")
    offramp("snapshot", "-o", "a.zip", "a.sh", "a.yaml", status=0)
    offramp("config_check", "-d", "b.sh", "b.toml", "-o", "b.zip", status=0)
    offramp("snapshot", "c.sh", "a.yaml", "-o", "c.zip", status=0)
    pack = contents(tmp_path / "a.zip")
    assert pack["env.json"]["NCCL_ALGO"] == "Ring" and "pytest" in pack["pip.json"]
    assert {key[8:]: value for key, value in pack["hyperparameters.json"].items() if key.startswith("command")} == {
        "nproc_per_node": "8", "master_port": "1234", "bf16": "true", "adam_beta1": "0.9", "lr": "0.1", "b": "2",
        "global_batch": "$((4 * 8))", "token": "<redacted>", "optim.decay": "0.1",
    }  # fmt: skip
    assert statuses(offramp("compare", "a.zip", "b.zip", "--format", "json", status=0))["weights"] == "missing"
    assert "lr is 0.1 and 0.01" in offramp("compare", "a.zip", "c.zip", status=1).stdout
    assert statuses(offramp("compare", "a.zip", RELEASED, "--format", "json", status=1))["weights"] == "missing"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "标签: 猫\nlimit: -Infinity\nword: NaN"),
        ("a.toml", '"标签" = "猫"\nlimit = "-Infinity"\nword = "NaN"'),
        ("a.json", '{"标签": "猫", "limit": -Infinity, "word": "NaN"}'),
    ],
)
def test_a_config_keeps_any_script_and_number(offramp, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    offramp("snapshot", "-o", "a.zip", name, status=0)
    held = contents(tmp_path / "a.zip")["hyperparameters.json"]
    assert held == {"config.标签": "猫", "config.limit": "-Infinity", "config.word": "NaN"}


def test_a_command_that_never_trains_does_not_pass(offramp):
    offramp("snapshot", "-o", "a.zip", "--", "python", "-c", "raise SystemExit(3)", status=3)
    assert "could not be compared" in offramp("compare", "a.zip", "a.zip", status=1).stdout


def test_snapshot_refuses_before_it_runs(offramp, tmp_path):
    Path(tmp_path / "train.py").write_text("pass")
    assert "no zip file" in offramp("snapshot", "-o", "train.py", "--", "touch", "ran", status=2).stderr
    assert "goes after --" in offramp("snapshot", "-o", "a.zip", "train.py", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["train.py"]
