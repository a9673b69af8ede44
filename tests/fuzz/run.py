"""Seeds the fuzzer that `./dev fuzz` built from the tests' own inputs, and runs each target."""

import argparse
import ast
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests" / "e2e"
BUILD = ROOT / "build" / "fuzz"
sys.path.insert(0, str(TESTS))

import snippets  # noqa: E402
import test_compare  # noqa: E402
import test_notebooks  # noqa: E402
import test_other_files  # noqa: E402
import test_ranktable  # noqa: E402

HEADING = b"\n## file: "
# The words of an input's first line, as in fuzz.cpp, by their flags.
CHOICES = {"--to": "ascend gaudi portable", "--chip": "910 a3", "--torch": "2.1", "--mode": "lazy compile"}


def bundle(words, files):
    texts = {name: json.dumps(text, indent=1) if isinstance(text, dict) else text for name, text in files.items()}
    parts = [name.encode() + b"\n" + (text.encode() if isinstance(text, str) else text) for name, text in texts.items()]
    return HEADING.join([words.encode(), *parts])


def python_seeds():
    for snippet in snippets.read_snippets():
        yield bundle(" ".join([snippet.target, *snippet.flags]), snippet.sources())
    for folder in sorted(TESTS.glob("fixtures/distributed/*/")):
        files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.py")}
        yield bundle("gaudi --distributed", files)
    scripts = [path.read_text() for path in TESTS.glob("fixtures/tensorflow/*.py")]
    for test in ("test_scan_rules.py", "test_tensorflow_port.py", "test_distributed.py"):
        nodes = ast.walk(ast.parse((TESTS / test).read_text()))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        scripts += [test_other_files.marked(text)[0] for text in texts if "import " in text]
    for script in scripts:
        for words in ("ascend", "ascend --distributed", "gaudi lazy"):
            yield bundle(words, {"main.py": script})


def files_seeds():
    for case, text in test_other_files.CASES.items():
        target, name = case.split()
        yield bundle(target, {name: test_other_files.marked(text)[0]})
    cells = [before for before, _ in test_notebooks.BEFORE_AND_AFTER]
    for chosen in [cells, *(["import torch", cell] for cell in cells)]:
        for as_lines in (True, False):
            yield bundle("ascend", {"a.ipynb": test_notebooks.notebook(*chosen, as_lines=as_lines)})
    finding = {"rule": "cuda-method", "level": "auto", "path": "a.py", "message": "", "line": 2, "column": 1}
    for name, text in {
        ".gitignore": "*.py\n!/a.py\nsrc/**/[a-c]?/\n",
        "offramp.toml": 'to = "gaudi"\nexclude = ["old"]\nignore = ["cuda-api"]\n',
        "baseline": {"findings": [finding]},
        "add.cu": '#include <cuda.h>\n__global__ void add(float* x) {}\nPYBIND11_MODULE(ops, m) { m.def("f", f); }\n',
    }.items():
        yield bundle("ascend", {name: text, "a.py": "import torch, ops\nops.f(x).cuda()\n"})


def cluster_seeds():
    table = test_ranktable.table
    yield bundle("a3", {"a.json": test_ranktable.pods()})
    yield bundle("910", {"a.json": test_ranktable.two()})
    yield bundle("a2", {"a.json": table([0]), "b.json": json.dumps(table([0])).replace("127.0", "127.1")})
    instance = {"server_id": "127.0.0.1", "rank_id": "0", "devices": [{"device_id": "0", "device_ip": "127.0.1.1"}]}
    group = {"group_name": "", "device_count": "1", "instance_count": "1", "instance_list": [instance]}
    yield bundle("910", {"a.json": {"status": "completed", "group_count": "1", "group_list": [group]}})
    hosts = "a slots=2 hccn_conf=hccn.conf pod=p super_device_ids=0,1 # one\nb devices=2-3 pod=q super_device_ids=2,3"
    addresses = "address_0=127.0.1.1\nnetmask_0=255.0.0.0\naddress_1=127.0.1.2\n"
    yield bundle("a3", {"hosts": hosts + " device_ips=127.0.2.1,127.0.2.2 host_ip=127.0.0.2", "hccn.conf": addresses})
    yield bundle("a2", {"hosts": "a hccn_conf=hccn.conf", "hccn.conf": addresses})


def packs_seeds():
    with zipfile.ZipFile(test_compare.RELEASED) as pack:
        ours = {name: pack.read(name) for name in pack.namelist()}
    theirs = test_compare.as_msprobe(**{"hyperparameters/hyperparameters_static.json": {"lr": "0.1"}})
    for first, second in ((ours, ours), (ours, theirs), (theirs, theirs)):
        yield bundle(
            "", {f"{side}/{name}": files[name] for side, files in (("a", first), ("b", second)) for name in files}
        )
    yield bundle("", dict.fromkeys(["a.zip", "b.zip"], test_compare.RELEASED.read_bytes()))


SEEDS = {"python": python_seeds, "files": files_seeds, "cluster": cluster_seeds, "packs": packs_seeds}


def fuzz(target, seconds):
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=30", "-print_final_stats=1", f"-artifact_prefix={BUILD}/{target}-"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([BUILD / "offramp_fuzz", corpus, *flags], env={**os.environ, "FUZZ_TARGET": target})
    print(f"{target}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.0f} s of CPU", flush=True)
    return done.returncode == 0


def is_valid(path):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(path.read_bytes(), path.name, "exec") if path.suffix == ".py" else json.loads(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError, OSError):
        return False
    return True


def port_faults(data, folder):
    """Ports one input. For each file that CPython takes, yields what went wrong with it, or an empty string."""
    line, *files = data.split(HEADING)
    for name, _, text in (file.partition(b"\n") for file in files):
        if re.fullmatch(rb"(\w{1,99}/)*\w{1,99}\.(py|ipynb)", name):
            (folder / "in" / name.decode()).parent.mkdir(parents=True, exist_ok=True)
            (folder / "in" / name.decode()).write_bytes(text)
    valid = [str(path.relative_to(folder / "in")) for path in folder.glob("in/**/*.*") if is_valid(path)]
    words = line.split(b"\n")[0].decode("latin-1").split(" ")
    flags = ["--distributed"] if "--distributed" in words else []
    for flag, values in CHOICES.items():
        flags += [f"{flag}={word}" for word in words if word in values.split()][:1]
    if not valid:
        return
    command = [Path(sys.executable).parent / "offramp", "port", "in", "-o", "out", "--format", "json", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    if done.returncode not in (0, 1):
        yield from [f"port ended with status {done.returncode}"] if done.returncode != 2 else []
        return
    rules = {(finding["path"], finding["rule"]) for finding in json.loads(done.stdout)["findings"]}
    for name in valid:
        if not is_valid(folder / "out" / name):
            yield f"{name} is no longer valid"
        elif (name, "unsafe-edit") in rules:
            yield f"the edits to {name} did not fit together"
        else:
            yield f"{name} is taken for invalid" if name.endswith(".py") and (name, "syntax-error") in rules else ""


def judge(target):
    """The fuzzer's own parser is no judge of what is valid, so CPython looks at the corpus afterwards."""
    results = []
    for path in sorted((BUILD / "corpus" / target).iterdir()):
        with tempfile.TemporaryDirectory() as folder:
            results += [fault and f"{path}: {fault}" for fault in port_faults(path.read_bytes(), Path(folder))]
    print(*filter(None, results), f"{target}: {results.count('')} of {len(results)} valid files ported well", sep="\n")
    return not any(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    passed = [fuzz(target, arguments.seconds) for target in arguments.targets]
    passed += [judge(target) for target in arguments.targets if target in ("python", "files")]
    sys.exit(not all(passed))
