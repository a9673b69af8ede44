"""The simulated devices, the stand-in packages, and the faults that they find."""

import re
import subprocess
import sys

import pytest
from conftest import REHEARSED
from rehearsing import TARGETS, found


@pytest.mark.parametrize("device", ["npu", pytest.param("hpu", marks=pytest.mark.extended)])
def test_device_computes_as_the_cpu_does(rehearse, device):
    result = rehearse(f"--to {TARGETS[device]}", f"python device.py {device}", status=0)
    assert result.stdout == "checked 13\n", result.stderr
    operators = {entry.partition(":")[0] for entry in result.report["summary"]["operators"]}
    assert {"linear", "conv2d", "convolution_backward", "lstm", "lstm_backward", "gru"} <= operators
    assert "scaled_dot_product_attention" in operators


@pytest.mark.parametrize(("target", "devices"), [("ascend", ["npu:0", "npu:1"]), ("gaudi", ["hpu:0 on card 1"])])
def test_stand_in_has_the_vendors_names_and_quirks(rehearse, project, target, devices):
    plug_in = {
        "torch_npu/__init__.py": "raise SystemExit('the installed plug-in was loaded')",
        "habana_frameworks/__init__.py": "raise SystemExit('the installed plug-in was loaded')",
        "other-1.dist-info/METADATA": "Name: other\nVersion: 1\n",
        "other-1.dist-info/entry_points.txt": "[torch.backends]\nother = sys:exit\n",
    }
    environment = {"PYTHONPATH": str(project(plug_in)), "CUDA_VISIBLE_DEVICES": "0"}
    result = rehearse(f"--to {target}", f"python {target}_api.py", env=environment, status=0)
    assert result.stdout == "ok\n"
    assert result.report["summary"]["devices"] == devices


def test_no_library_finds_an_nvidia_driver(rehearse, tmp_path):
    names = ["libcuda.so", "libcuda.so.1", "libnvidia-ml.so", "libnvidia-ml.so.1"]
    for name in names:
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / name], check=True)
    script = f"""
        import contextlib, ctypes
        for name in {names}:
            with contextlib.suppress(OSError):
                print(ctypes.CDLL(name)._name)
    """
    driver = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert rehearse("--to ascend", script=script, env=driver).stdout == ""
    assert subprocess.check_output([sys.executable, tmp_path / "train.py"], env=driver, text=True).split() == names


@pytest.mark.parametrize(
    ("script", "flags"),
    [("ascend_faults.py", "--to ascend --chip 910 --torch 2.1"), ("gaudi_faults.py", "--to gaudi --mode lazy")],
)
def test_one_run_reports_every_fault_on_its_line(rehearse, script, flags):
    result = rehearse(flags, f"python {script}", status=1)
    assert result.stdout == "ok\n" and result.report["summary"]["command_status"] == 0
    expected = {}
    for line, text in enumerate((REHEARSED / script).read_text().splitlines(), 1):
        if match := re.search(r"# expect: (\w+) (\S+) (.*)", text):
            expected[script, line, match[1], f"rehearsal-{match[2]}"] = match[3]
    actual = {(f["path"], f["line"], f["level"], f["rule"]): f["message"] for f in result.report["findings"]}
    assert actual.keys() == expected.keys()
    assert {place: words for place, words in expected.items() if words not in actual[place]} == {}


def test_script_that_falls_back_to_the_cpu_fails(rehearse):
    script = """
        import torch
        device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.nn.Linear(2, 2).to(device)(torch.ones(2))
        torch.cuda.is_available()
    """
    result = rehearse("--to gaudi", script=script, status=1)
    assert found(result, "manual") == [("nothing-ran", 2)]
    assert result.report["summary"]["device_ops"] == 0 < result.report["summary"]["host_ops"]


def test_model_left_on_the_cpu_fails_although_something_ran(rehearse):
    script = """
        import torch
        torch.ones(1).npu()
        model = torch.nn.Linear(2, 2)
        model(torch.ones(2)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
    """
    assert found(rehearse("--to ascend", script=script, status=1), "manual") == [("host-work", 4), ("host-work", 5)]


def test_lazy_mode_without_any_mark_step_fails(rehearse):
    script = """
        import os
        os.environ["PT_HPU_LAZY_MODE"] = "1"
        import habana_frameworks.torch.core, torch
        weight = torch.ones(1, device="hpu", requires_grad=True)
        weight.sum().backward()
        torch.optim.SGD([weight]).step()
    """
    assert found(rehearse("--to gaudi", script=script, status=1), "manual") == [("mark-step", 5), ("mark-step", 6)]


@pytest.mark.parametrize("device", [pytest.param("hpu", marks=pytest.mark.extended), "npu"])
def test_trainer_and_accelerate_find_the_device(rehearse, device):
    result = rehearse(f"--to {TARGETS[device]}", "python fine_tune.py", status=0)
    assert result.stdout.splitlines()[-2:] == [f"Trainer {device} True", f"Accelerate {device} True"]
    assert result.report["summary"]["steps"] == 12
