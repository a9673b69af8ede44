"""`port --distributed` for PyTorch."""

import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures" / "distributed"
SCRIPTS = sorted(path.parent.name for path in FIXTURES.glob("*/train.py"))
TARGETS = ["ascend", "gaudi", "portable"]
START = """\
import os, time, torch
from torch import nn
from torch.utils.data import DataLoader
loader = DataLoader(data, batch_size=batch_size)
model = nn.Linear(4, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""


def training(loss="nn.functional.mse_loss(out, y)", before="", inside="", after=""):
    body = f"out = model(x)\nloss = {loss}\nloss.backward()\noptimizer.step()\n{inside}"
    return f"{START}{before}\nfor x, y in loader:\n{textwrap.indent(body, '    ')}\n{after}\n"


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.py")}


def rules(result, level):
    return [f["rule"] for f in result.findings if f["level"] == level and f["rule"].startswith("ddp")]


def torchrun(ranks):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", f"--master-port={port}"]


@pytest.fixture
def convert(offramp, project, tmp_path):
    """convert(source or files, *flags, status=0). The result has the `ported` texts."""

    def run(files, *flags, status=0):
        for folder in ("project", "out"):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
        root = project({"train.py": files} if isinstance(files, str) else files)
        command = ["port", root, "--to", "ascend", "--distributed", "-o", "out", "--format", "json", *flags]
        result = offramp(*command, status=status)
        result.ported = texts(tmp_path / "out")
        return result

    return run


@pytest.mark.parametrize(
    ("target", "device", "ranks"),
    [
        ("ascend", "ascend", 2),
        pytest.param("gaudi", "gaudi", 2, marks=pytest.mark.extended),
        pytest.param("gaudi --mode lazy", "gaudi --mode lazy", 2, marks=pytest.mark.extended),
        pytest.param("portable", "ascend", 3, marks=pytest.mark.extended),
        pytest.param("portable", "gaudi", 2, marks=pytest.mark.extended),
    ],
)
def test_ranks_give_the_weights_and_metrics_of_one_process(offramp, rehearse, tmp_path, target, device, ranks):
    shutil.copy(FIXTURES / "run_all.py", tmp_path)
    for name in SCRIPTS:
        offramp("port", FIXTURES / name, "--to", *target.split(), "-o", f"plain/{name}", status=0)
        offramp("port", FIXTURES / name, "--to", *target.split(), "--distributed", "-o", f"many/{name}", status=0)
    shutil.copytree(tmp_path / "many", tmp_path / "alone")
    plain, alone, many = ([f"{kind}/{name}" for name in SCRIPTS] for kind in ("plain", "alone", "many"))
    rehearse(f"--to {device}", ["python", "run_all.py", *plain, *alone], status=0)
    rehearse(f"--to {device} --devices {ranks}", [*torchrun(ranks), "run_all.py", *many], status=0)

    for name in SCRIPTS:
        one = json.loads((tmp_path / "plain" / name / "rank.json").read_text())
        assert json.loads((tmp_path / "alone" / name / "rank.json").read_text()) == one, name
        for rank in range(ranks):
            got = json.loads((tmp_path / "many" / name / f"rank{rank}.json").read_text())
            assert list(got["weights"]) == list(one["weights"]), name
            for key, values in one["weights"].items():
                assert got["weights"][key] == pytest.approx(values, abs=1e-5), (name, key)
            assert got["printed"] == pytest.approx(one["printed"], abs=1e-5), name
            assert got["saves"] == (0 if rank else one["saves"]), name
            assert got["samples"] < one["samples"], name


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_second_port_changes_nothing_and_an_earlier_one_does_no_harm(offramp, tmp_path, name, target):
    flags = ["--to", target, "--format", "json"]
    direct = offramp("port", FIXTURES / name, *flags, "--distributed", "-o", "direct", status=0)
    assert rules(direct, "review") == ["ddp-seed"]
    offramp("port", FIXTURES / name, *flags, "-o", "plain", status=0)
    later = offramp("port", "plain", *flags, "--distributed", "-o", "later", status=0)
    for folder in ("direct", "later"):
        assert offramp("port", folder, *flags, "--distributed", "--diff", status=0).json["summary"]["changed"] == []
    edits = [sorted(f["message"] for f in each.findings if f["rule"] == "ddp") for each in (direct, later)]
    assert set(edits[0]) == set(edits[1])


def test_the_spacing_of_an_import_makes_no_difference(offramp, project):
    source = training().replace(", torch", ",torch").replace(" torch", "\ttorch")
    result = offramp("port", project({"train.py": source}), "--to", "ascend", "--distributed", "--diff", status=0)
    assert "device_compat.shard(loader)" in result.stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (training("nn.functional.cross_entropy(out @ out.T, y)"), "relates samples"),
        (training("out.sum() + out.mean()"), "adds a sum"),
        (training("out.max()"), "mean or a sum"),
        (training("nn.functional.mse_loss(out, y, reduction=os.environ['HOW'])"), "mean or a sum"),
        (training("nn.functional.mse_loss(out.view(batch_size, -1), y)"), "whole batch"),
        (training(inside="if out.max() > 9:\n    break"), "different ways"),
        (training(before="loader = DataLoader(data, batch_size=None)"), "batch_size=None"),
        (training(before="class S(torch.utils.data.IterableDataset): pass\nloader = DataLoader(S())"), "Iterable"),
        (training(before="from tqdm import tqdm\nif show: loader = tqdm(loader)"), "wrapped in one case"),
        (training(before="loader = zip(loader, loader)"), "one DataLoader"),
        (training(before="loader = [(data, data)]"), "one DataLoader"),
        (training(before="optimizer = torch.optim.LBFGS(model.parameters())"), "LBFGS"),
        (training(before="os.environ['CUDA_VISIBLE_DEVICES'] = '0'"), "hides cards"),
        (training(before="a, b = data.to('cuda:0'), data.to('cuda:1')"), "two cards"),
        (training(before="def other(loss): loss.backward()\nregister(other)"), "how this backward"),
        (training(inside="print(out.max())").replace("loss.backward()", "if on: loss.backward()"), "also evaluates"),
    ],
)
def test_what_is_unsafe_is_manual_and_gets_only_the_plain_port(convert, offramp, tmp_path, source, words):
    result = convert(source, status=1)
    assert any(words in f["message"] for f in result.findings if f["rule"] == "ddp-blocked"), result.findings
    offramp("port", "project", "--to", "ascend", "-o", "plain")
    assert result.ported == texts(tmp_path / "plain")


def test_an_obstacle_in_one_file_leaves_all_files_unconverted(convert):
    files = {
        "train.py": training(before="import extra"),
        "extra.py": "import torch\ntorch.nn.Embedding(2, 2, sparse=True)",
    }
    assert "device_compat.py" not in convert(files, status=1).ported
    files["extra.py"] += "  # offramp: ignore[ddp-blocked]\n"
    assert "start_ranks" in convert(files).ported["train.py"]


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (training(before="norm = nn.BatchNorm1d(4)"), "ddp-batch-norm"),
        (training("nn.functional.cross_entropy(out, y, ignore_index=0)"), "ddp-loss"),
        (training(before="kept = []", inside="kept.append(out)"), "ddp-metric"),
        (training(before="first = None", inside="if first is None: first = loss.item()\nprint(first)"), "ddp-metric"),
        (training(after="print(torch.exp(loss))"), "ddp-metric"),
        (training(before="import wandb\nwandb.init()"), "ddp-output"),
    ],
)
def test_reviews(convert, source, rule):
    assert set(rules(convert(source), "review")) == {rule, "ddp-seed"}


def test_a_count_is_not_made_whole_beside_a_total_that_cannot_be(convert):
    result = convert(training(before="best = seen = 0", inside="best += out.max().item()\nseen += len(x)"))
    assert "batch_sum" not in result.ported["train.py"]
    assert rules(result, "review").count("ddp-metric") == 2


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (training(inside="if time.time() > 9:\n    break"), "if device_compat.agreed(time.time() > 9):"),
        (training(inside="if loss.item() < 1:\n    break"), "if device_compat.batch_mean(loss.item()) < 1:"),
        (training("out.sum() / len(x)"), "device_compat.synchronized(loss).backward()"),
        (training(after="if os.getenv('RANK') == '0':\n    torch.save(model, 'm')"), "    torch.save(model, 'm')"),
        (training(after="torch.save(model, f'{os.getpid()}.pt')"), "\ntorch.save(model, f'{os.getpid()}.pt')"),
        (training("nn.parallel.data_parallel(model, x).mean()"), "device_compat.call_on_own_card(model, x)"),
        (training(inside="print(out.sum() * (100 / len(x)))"), "batch_mean(out.sum() * (100 / len(x)))"),
        (training().replace("x, y in loader", "i, (x, y) in zip(range(9), loader)"), "device_compat.shard(loader))"),
        (training("out.sum() / 8"), "device_compat.synchronized(loss, summed=True).backward()"),
        (training(before="from tqdm import tqdm\nloader = tqdm(loader)"), "tqdm(device_compat.shard(loader))"),
        (training(before="import torchvision as v\nv.datasets.MNIST('.', download=True)"), "one_rank_first(v."),
        (training(after="try: pass\nfinally: torch.save(model, 'm')"), "on_one_rank(torch.save, wait=False)("),
    ],
)
def test_edits(convert, source, line):
    assert line in convert(source).ported["train.py"]


@pytest.mark.parametrize(
    "start", ["torch.distributed.init_process_group()", "import accelerate; accelerate.Accelerator()"]
)
def test_distributed_code_is_left_so(convert, start):
    result = convert(training(before=start))
    assert rules(result, "auto") == []
    assert rules(result, "advice") == ["ddp-already"]


def test_it_asks_for_the_script(convert):
    files = {"a.py": training(), "b.py": training()}
    result = convert(files, status=1)
    assert (rules(result, "manual"), rules(result, "auto")) == (["ddp-choice"], [])
    assert "--main" in result.stdout
    ported = convert(files, "--main", "b.py").ported
    assert ["start_ranks" in ported[name] for name in files] == [False, True]
    assert "no file c.py" in convert(files, "--main", "c.py", status=2).stderr


def test_it_asks_for_the_model(convert):
    source = training(before="import zoo\nmodel = zoo.make()\noptimizer = torch.optim.SGD(zoo.weights(), lr=0.1)")
    result = convert(source, status=1)
    assert (rules(result, "manual"), rules(result, "auto")) == (["ddp-choice"], [])
    assert "--model" in result.stdout
    assert "model = device_compat.distribute(zoo.make())" in convert(source, "--model", "model").ported["train.py"]
    assert "nothing to net" in convert(source, "--model", "net", status=2).stderr


def test_huaweis_spelling(offramp, project, tmp_path):
    project({"train.py": training()})
    offramp("port", "-i", "project", "-o", "out", "distributed", "-m", "project/train.py", "-t", "model", status=0)
    assert "start_ranks" in (tmp_path / "out" / "project" / "train.py").read_text()


UNSEEDED = """
    import json, os, torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset, random_split

    if __name__ == "__main__":
        data, held_out = random_split(TensorDataset(torch.randn(30, 4), torch.arange(30)), [22, 8])
        loader = DataLoader(data, 10, shuffle=True, num_workers=1, persistent_workers=True)
        model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout()).to(os.environ["PLACE"])
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        epochs, noise = [], []
        for epoch in range(2):
            epochs.append([])
            for x, number in loader:
                model(x.to(os.environ["PLACE"])).square().mean().backward()
                optimizer.step()
                epochs[-1] += number.tolist()
                noise.append(torch.rand(1).item())
        state = [value.tolist() for value in model.state_dict().values()]
        with open(f"rank{os.environ['RANK']}.json", "w") as file:
            json.dump([epochs, noise, [list(data.indices), state, torch.rand(1).item()]], file)
"""


@pytest.mark.parametrize(
    ("target", "place"),
    [
        ("ascend", "npu"),
        pytest.param("gaudi", "hpu", marks=pytest.mark.extended),
        pytest.param("portable", "cpu", marks=pytest.mark.extended),
    ],
)
def test_unseeded_ranks_divide_each_shuffle_and_end_alike(offramp, project, rehearse, tmp_path, target, place):
    offramp("port", project({"train.py": UNSEEDED}), "--to", target, "--distributed", "-o", "out", status=0)
    command = [*torchrun(2), "out/train.py"]
    if place == "cpu":
        subprocess.run(command, cwd=tmp_path, env={**os.environ, "PLACE": place}, check=True, timeout=300)
    else:
        rehearse(f"--to {target}", command, env={"PLACE": place}, status=0)
    epochs, noise, shared = zip(*(json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)))
    assert shared[0] == shared[1]
    assert noise[0] != noise[1]
    assert epochs[0][0] != epochs[0][1]
    for first, second in zip(*epochs):
        # The last two samples are too few for BatchNorm to divide.
        assert first[10:] == second[10:]
        assert sorted(first + second[:10]) == sorted(shared[0][0])
