"""Ported code does on a simulated device what it did on CUDA, and real packages survive a port."""

import ast
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CUDA_PROGRAM = Path(__file__).parent / "fixtures" / "cuda"
TARGETS = ["ascend", "gaudi", "portable"]


@pytest.mark.parametrize(
    ("target", "flags", "device"),
    [
        ("ascend", "--torch 2.7", "ascend"),
        ("gaudi", "", "gaudi"),
        ("portable", "", "ascend"),
        ("portable", "", "gaudi"),
    ],
)
def test_a_ported_program_means_the_same(offramp, rehearse, target, flags, device):
    offramp("port", CUDA_PROGRAM, "--to", target, *flags.split(), "-o", "ported", status=0)
    result = rehearse(f"--to {device} {flags}", "python ported/behaviour.py --device cuda", status=0)
    assert result.stdout == "ok\n"


def python(script, *arguments, cwd):
    done = subprocess.run([sys.executable, script, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_file_finds_the_support_module(offramp, project, tmp_path):
    use = "import torch\nwhere = torch.device('cuda')\n"
    files = ["top.py", "package/inner/deep.py", "loose/part.py", "tools/helper.py"]
    root = project(
        {
            **dict.fromkeys(files, use),
            "package/__init__.py": "",
            "package/inner/__init__.py": "",
            "package/__main__.py": "from .inner import deep\n" + use,
            "main.py": "import runpy, top, package.inner.deep, loose.part\nrunpy.run_module('package')\n",
            "tools/script.py": "import helper\n" + use + "if __name__ == '__main__':\n    print(where)\n",
            "lazy.py": "def f():\n    import torch\n    return torch.ones(1).cuda()\ntry: import torch\n"
            "except ImportError: pass\ndef g(): return torch.ones(1).cuda()\nprint(f() + g())\n",
        }
    )
    offramp("port", root, "--to", "portable", "-o", "ported", status=0)
    assert python("ported/main.py", cwd=tmp_path) == ""
    assert python("ported/tools/script.py", cwd=tmp_path) == "cpu\n"
    assert python("ported/lazy.py", cwd=tmp_path) == "tensor([2.])\n"


def test_a_portable_port_keeps_cudas_own_objects_whatever_torch_has(offramp, project, tmp_path):
    script = """
        import torch
        from torch.cuda.memory import _snapshot
        print(_snapshot.__module__)
        def unused():
            return torch.cuda.get_arch_list()
    """
    offramp("port", project({"a.py": script}), "--to", "portable", "-o", "ported")
    older = "import torch; del torch.cuda.get_arch_list; import a"
    assert python("-c", older, cwd=tmp_path / "ported") == "torch.cuda.memory\n"


def test_a_portable_port_has_no_card_to_wait_for_on_the_cpu(offramp, project, tmp_path):
    script = """
        import torch
        from torch.cuda import synchronize
        torch.cuda.set_device(0)
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.reset_max_memory_allocated(0)
        x = torch.ones(1).cuda()
        torch.cuda.synchronize()
        torch.cuda.synchronize(x.device)
        synchronize(device=0)
        print(x.device, torch.cuda.max_memory_allocated())
    """
    offramp("port", project({"a.py": script}), "--to", "portable", "-o", "ported", status=0)
    assert (
        python("-c", "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; import a", cwd=tmp_path / "ported")
        == "cpu 0\n"
    )


def test_a_later_port_adds_to_the_support_module_and_keeps_edits(offramp, project):
    root = project({"a.py": "import torch\ntorch.load('x')\n", "device_compat.py": "mine = 1\n"})
    offramp("port", root, "--to", "gaudi", "--in-place", "--force", status=0)
    support = root / "device_compat_2.py"
    edited = support.read_text() + "# a note\n"
    support.write_text(edited)
    (root / "b.py").write_text("import torch\ntorch.save(torch.ones(1), 'x')\n")
    offramp("port", root, "--to", "gaudi", "--in-place", "--force", status=0)
    assert support.read_text().startswith(edited) and support.read_text().count("\ndef on_cpu(") == 1
    assert (root / "device_compat.py").read_text() == "mine = 1\n"


@pytest.mark.parametrize("encoding", ["gbk", "latin-1", "shift_jis"])
def test_a_declared_encoding_survives(offramp, project, tmp_path, encoding):
    word = {"gbk": "训练乗", "latin-1": "größe", "shift_jis": "表"}[encoding]
    text = (
        f'# -*- coding: {encoding} -*-\nimport torch\nimport torch_npu\nname = "{word}"\ntorch.cuda.init()  # {word}\n'
    )
    offramp("port", project({"a.py": text.encode(encoding)}), "--to", "ascend", "-o", "ported", status=0)
    assert (tmp_path / "ported/a.py").read_bytes() == text.replace("torch.cuda", "torch.npu").encode(encoding)


def copy_of(package, folder):
    origin = Path(importlib.util.find_spec(package).origin).parent
    only_python = lambda at, names: [n for n in names if not n.endswith(".py") and not Path(at, n).is_dir()]  # noqa: E731
    return shutil.copytree(origin, folder / package, ignore=only_python)


def cuda_uses(text):
    """The lines on which `torch.cuda` stands in code, found without offramp."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Attribute) and node.attr == "cuda" and getattr(node.value, "id", "") == "torch":
            yield node.lineno


@pytest.mark.parametrize(
    "package",
    ["torchvision", "timm", "accelerate", "lightning", pytest.param("transformers", marks=pytest.mark.extended)],
)
def test_a_real_package(offramp, tmp_path, package):
    original = copy_of(package, tmp_path)
    for target in TARGETS:
        ported = tmp_path / target / package
        ported.parent.mkdir()
        first = offramp("port", original, "--to", target, "-o", ported, "--format", "json")
        assert not [finding for finding in first.findings if finding["rule"] in ("unsafe-edit", "syntax-error")]
        assert offramp("port", ported, "--to", target, "--diff").stdout == ""
        reported = {(finding["path"], finding["line"]) for finding in first.findings}
        for path in {finding["path"] for finding in first.findings if finding["level"] == "auto"}:
            compile((ported / path).read_bytes(), path, "exec")
        for file in original.rglob("*.py"):
            text, path = file.read_text(), str(file.relative_to(original))
            if re.search(r"torch\.cuda", text):
                assert [line for line in cuda_uses(text) if (path, line) not in reported] == [], path


MODELS = """
import hashlib
import timm, timm.optim, torch, torchvision
torch.manual_seed(0)
models = [timm.create_model(name) for name in ("resnet10t", "test_vit", "test_efficientnet")]
models.append(torchvision.models.shufflenet_v2_x0_5())
for model in models:
    optimizer = timm.optim.create_optimizer_v2(model, "adamw")
    out = model(torch.rand(2, 3, 160, 160))
    out.square().mean().backward()
    optimizer.step()
    print(hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest())
"""


@pytest.mark.extended
def test_portable_packages_give_the_same_bits_on_the_cpu(offramp, tmp_path):
    for package in ("timm", "torchvision"):
        origin = Path(importlib.util.find_spec(package).origin).parent
        offramp("port", origin, "--to", "portable", "-o", tmp_path / package)
    for libraries in origin.parent.glob("torchvision.libs"):
        (tmp_path / libraries.name).symlink_to(libraries)
    (tmp_path / "elsewhere").mkdir()
    for folder in (tmp_path, tmp_path / "elsewhere"):
        (folder / "models.py").write_text(
            MODELS + f"assert timm.__file__.startswith({str(tmp_path)!r}) == {folder == tmp_path}"
        )
    assert python("models.py", cwd=tmp_path) == python("elsewhere/models.py", cwd=tmp_path)
