"""`offramp run` and offramp.activate(), on the simulated devices."""

import json
import sys
import textwrap

import pytest
from test_port_behaviour import CUDA_PROGRAM


@pytest.fixture
def run(rehearse, tmp_path):
    def redirected(target, *command, flags="", **options):
        inner = ["offramp", "run", "--to", target, *flags.split()]
        result = rehearse(f"--to {target} {flags}", [*inner, "-r", "redirects", "--", "python", *command], **options)
        result.redirects = json.loads((tmp_path / "redirects/report.json").read_text())
        return result

    return redirected


@pytest.mark.parametrize("target", ["ascend", "gaudi"])
def test_an_unedited_program_means_the_same(run, target):
    assert run(target, CUDA_PROGRAM / "behaviour.py", "--device", "cuda", status=0).stdout == "ok\n"


LIBRARY = """
    import torch

    def move(x):
        return x.to("cuda:0") if torch.cuda.is_available() else x

    def norm(x):
        if x.is_cuda:
            import fast_cuda_kernels
            return fast_cuda_kernels.norm(x)
        return x.norm()

    def is_ready(kind):
        {"cuda": torch.cuda.synchronize, "npu": torch.npu.synchronize}[kind]()
        if kind == "cuda":
            return torch.cuda.is_available()
        if kind == "npu":
            return torch.npu.is_available()
"""

SCRIPT = """
    import json, os, sys
    import torch
    import torch.multiprocessing as mp
    import library

    def ramp(x):
        return x + torch.arange(2, device=torch.device("cuda")).to(x.device)

    def work(rank):
        assert torch.ones(1, device="cuda").device.type == "cuda" and torch.cuda.is_available()

    if __name__ == "__main__":
        assert __spec__ is None and sys.path[0] == os.path.dirname(os.path.abspath(__file__))
        assert not {"transformers", "accelerate"} & set(sys.modules)
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        assert os.environ["ASCEND_LAUNCH_BLOCKING"] == "1" and os.environ["HCCL_SOCKET_IFNAME"] == "lo"
        name = json.loads('"cuda"')
        for _ in range(3):
            x = torch.zeros(2, device=name)
        assert f"runs/{name}" == "runs/cuda" and {"cuda": 1}[x.device.type] == 1
        assert library.move(torch.ones(1)).device == x.device and library.norm(x) == 0 and library.is_ready(name)
        assert torch.jit.script(ramp)(x).tolist() == [0, 1]
        torch.backends.cudnn.benchmark = True
        mp.spawn(work)
        if len(sys.argv) > 9:
            torch.cuda.clock_rate()
        try:
            torch.cuda.get_arch_list()
        except RuntimeError as error:
            print(error)
"""


def test_libraries_workers_torchscript_variables_and_the_report(run, project, tmp_path):
    libraries = project({"library.py": LIBRARY}, "site-packages")
    project({"train.py": SCRIPT}, "")
    result = run("ascend", "train.py", env={"PYTHONPATH": str(libraries), "NCCL_SOCKET_IFNAME": "lo"}, status=1)
    assert "train.py:28: torch.cuda.get_arch_list does not work on Ascend. The target's module" in result.stdout
    found = {(finding["level"], finding["line"]): finding["message"] for finding in result.redirects["findings"]}
    assert found["auto", 19].endswith("(3 times)")
    assert "library.py:7" in found["review", 21]
    assert "no effect" in found["advice", 23]
    assert [line for level, line in found if level == "manual"] == [28]
    assert result.redirects["summary"]["command_status"] == 0


PRETRAINED = """
    import torch, transformers
    config = transformers.GPT2Config(vocab_size=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained("tiny")
    model = transformers.AutoModelForCausalLM.from_pretrained("tiny").to("cuda").train()
    print(model(torch.arange(4, device="cuda")[None]).logits.device)
"""


@pytest.mark.extended
@pytest.mark.parametrize(("target", "device"), [("ascend", "npu:0"), ("gaudi", "hpu:0")])
def test_transformers_is_not_led_to_kernels_for_cuda(run, target, device):
    assert run(target, "train.py", script=PRETRAINED, env={"HF_HUB_OFFLINE": "1"}, status=0).stdout == f"{device}\n"


def test_a_known_fault_of_a_library_gets_its_switch(rehearse):
    result = rehearse(
        "--to gaudi", script="raise ValueError(\"Unsupported device type 'hpu'. Supported: cuda\")", status=1
    )
    assert "fix: set USE_HUB_KERNELS=NO" in result.stderr


LAZY = """
    import torch

    def main():
        model = torch.nn.Linear(1, 1).cuda(1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        loader = torch.utils.data.DataLoader(torch.ones(2, 1), num_workers=1)
        print(loader.multiprocessing_context.get_start_method())
        for x in loader:
            model(x.cuda(1)).sum().backward()
            optimizer.step()

    if __name__ == "__main__":
        main()
"""


def test_gaudis_lazy_mode_gets_its_marks_and_spawned_workers(run):
    result = run("gaudi", "train.py", flags="--mode lazy", script=LAZY, status=0)
    assert result.stdout == "spawn\n"
    assert not [finding for finding in result.report["findings"] if "mark_step" in finding["message"]]


@pytest.mark.parametrize("how", ["-c", "-", "-m"])
def test_every_way_to_name_the_program(offramp, project, how):
    # The stand-in is only found, never imported.
    text = "import sys\nname = sys.argv[1]\nprint(name == 'cuda', __name__)\n"
    project({"program.py": text, "torch_npu.py": ""}, "")
    program = {"-c": ["-c", text], "-": ["-"], "-m": ["-m", "program"]}[how]
    result = offramp("run", "--to", "ascend", "--", "python", *program, "npu", input=text, env={"PYTHONPATH": "."})
    assert (result.returncode, result.stdout, result.stderr) == (0, "True __main__\n", "")


def test_without_a_vendor_stack_the_script_never_starts(offramp):
    result = offramp("run", "--to", "gaudi", "--", "python", "-c", "print('started')", status=2)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1
    assert "offramp doctor" in result.stderr and "offramp rehearse" in result.stderr


ACTIVATING = """
    import torch
    import earlier
    import offramp

    offramp.activate("ascend")
    x = torch.ones(1, device="cuda")
    print(x.device, earlier.make().device, x.is_cuda)
"""


def test_activate_reaches_the_rest_of_a_script_and_earlier_imports(rehearse, project):
    project({"earlier.py": "import torch\ndef make():\n    return torch.ones(1, device='cuda')\n"}, "")
    assert rehearse("--to ascend", script=ACTIVATING, status=0).stdout == "npu:0 npu:0 True\n"


def test_activate_in_a_notebook(rehearse):
    cells = [
        "import offramp, torch\nofframp.activate('gaudi')\nx = torch.ones(1, device='cuda')",
        "print(x.device, torch.cuda.is_available(), x.to('cuda').device.type == 'cuda')",
    ]
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert rehearse("--to gaudi", command, status=0, env={"IPYTHONDIR": "ipython"}).stdout == "hpu:0 True True\n"
