"""The rules that only report. A line that must get a finding says so in a comment: `# ascend=review:float64`."""

import re

import pytest

HEAD = "import torch\nimport torch.distributed as dist\nimport torch.nn.functional as F\nfrom torch import nn\n"
TARGETS = {
    "ascend": ["--to", "ascend"],
    "910": ["--to", "ascend", "--chip", "910"],
    "950": ["--to", "ascend", "--chip", "950"],
    "ascend2.1": ["--to", "ascend", "--torch", "2.1"],
    "gaudi": ["--to", "gaudi"],
    "gaudi2.5": ["--to", "gaudi", "--torch", "2.5", "--mode", "eager"],
    "lazy": ["--to", "gaudi", "--mode", "lazy"],
    "portable": ["--to", "portable"],
}
# Per case: the rules and targets that it is about, and its files. `all` stands for each of those targets.
CASES = {
    "operators": (
        "host-api unsupported-api dtype-limit api-limit",
        "ascend 910 gaudi lazy",
        """
x = torch.randn(4, 4, device="cuda")
torch.linalg.inv(x)  # all=advice:host-api
torch.linalg.inv(x + 1)
x.mode()  # all=advice:host-api
torch.logit(x)  # 910=advice:host-api
x.index_add(0, x, x)  # gaudi=advice:host-api
torch.linalg.det(x.cpu())
torch.lcm(torch.arange(3), torch.arange(3))
torch.cudnn_grid_sampler(x, x)  # all=manual:unsupported-api
torch.ceil(x.to("cuda", torch.float64))  # ascend=review:dtype-limit 910=review:dtype-limit
torch.scatter_add(x, 0, x, x), x.scatter(0, x, x), x.sigmoid(), nn.Flatten(), torch.matmul(x, x)
torch.optim.Adam([x]).step()
nn.LSTM(2, 2, dropout=0.1)  # ascend=review:api-limit 910=review:api-limit
nn.GRU(2, 2, dropout=0.0)
class Posterior:
    def heaviside(self):
        return self.heaviside()
def sample(posterior, frame):
    return posterior.heaviside(), frame.histogram()
""",
    ),
    "chips and releases": (
        "unsupported-api api-limit",
        "ascend 950 ascend2.1 gaudi gaudi2.5 lazy",
        """
nn.LSTMCell(2, 2)  # 950=manual:api-limit
torch.cdist(a, b)  # ascend2.1=review:unsupported-api
nn.SyncBatchNorm.convert_sync_batchnorm(net)  # gaudi=review:api-limit gaudi2.5=manual:api-limit
dist.init_process_group("nccl", device_id=card)  # gaudi2.5=manual:api-limit
dist.new_group([0, 1], backend="nccl")
""",
    ),
    "older PyTorch": (
        "removed-api local-rank-flag",
        "ascend gaudi",
        """
from torch._six import inf, string_classes  # all=manual:removed-api
import torch as th
th.symeig(x), inf  # all=manual:removed-api
torch.linalg.solve(x, x), x.solve(), torch.fft.rfft(x)
if torch.__version__ < "1.8":
    from torch._six import container_abcs
spectrum = torch.rfft(x, 1) if hasattr(torch, "rfft") else None
try:
    torch.lstsq(x, x)
except RuntimeError:
    pass
if fast:
    torch.eig(x)  # all=manual:removed-api
parser.add_argument("--local_rank", type=int)  # all=review:local-rank-flag
other.add_argument("--local_rank", "--local-rank", type=int)
""",
    ),
    "collectives": (
        "collective-limit",
        "ascend 950 gaudi gaudi2.5",
        """
dist.all_reduce(x, op=dist.ReduceOp.AVG)  # gaudi=review:collective-limit gaudi2.5=manual:collective-limit
dist.all_reduce(x, op=dist.ReduceOp.SUM)
dist.recv(x)  # gaudi=review:collective-limit gaudi2.5=manual:collective-limit
dist.recv(x, src=0)
total = torch.tensor([1.0], dtype=torch.float64, device="cuda")
dist.all_reduce(total)  # ascend=manual:collective-limit
""",
    ),
    "tensor kinds": (
        "tensor-kind",
        "ascend gaudi",
        """
angles = torch.zeros(2, device="cuda")
torch.polar(torch.ones_like(angles), angles)  # gaudi=manual:tensor-kind
torch.zeros(2, dtype=torch.complex64).to(device)  # gaudi=manual:tensor-kind
torch.zeros(2, dtype=torch.complex64)
torch.fft.rfft(angles.cpu())
angles.to_sparse()  # gaudi=manual:tensor-kind ascend=review:tensor-kind
torch.sparse.mm(angles, angles)  # all=manual:tensor-kind
if angles.is_complex():
    torch.view_as_real(angles)
def window(device="cpu"):
    return torch.fft.rfft(torch.hann_window(8, device=device))  # gaudi=review:tensor-kind
def features(wave):
    return torch.stft(wave, 8)  # gaudi=review:tensor-kind
""",
    ),
    "numbers": (
        "float64 bfloat16 seed tanh-gelu tf32",
        "ascend 910 gaudi",
        """
torch.manual_seed(0)  # all=review:seed
torch.cuda.manual_seed_all(0)
x = torch.ones(3).cuda().double()  # all=review:float64
torch.arange(3, dtype=torch.float64)
x.cpu().double()
x.bfloat16()  # 910=manual:bfloat16
dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
choices = {"bf16": torch.bfloat16}  # 910=review:bfloat16
F.gelu(x, approximate="tanh")
layer = nn.GELU()  # gaudi=review:tanh-gelu
F.gelu(x)
torch.set_float32_matmul_precision("highest")
torch.set_float32_matmul_precision("high")  # all=review:tf32
""",
    ),
    "ported code": (
        "autocast-lists fused-adamw-scaler tf32 seed float64",
        "ascend",
        """
torch.npu.manual_seed(0)  # all=review:seed
torch.npu.matmul.allow_hf32 = True  # all=review:tf32
torch.ones(3).npu().double()  # all=review:float64
scaler = torch.npu.amp.GradScaler()
extra = dict(fused=True) if fast else {}
torch.optim.AdamW(weights, **extra)  # all=review:fused-adamw-scaler
with torch.npu.amp.autocast():  # all=review:autocast-lists
    F.interpolate(x, 8)
""",
    ),
    "only where it applies": (
        "autocast-lists fused-adamw-scaler tanh-gelu",
        "ascend gaudi",
        """
os.environ["PT_HPU_FORCE_TANH_FOR_GELU"] = "0"
torch.optim.AdamW(weights, fused=True)
with torch.autocast("cpu"):
    F.gelu(x)
with torch.autocast("cuda"):  # gaudi=review:autocast-lists
    x.softmax(-1)
""",
    ),
    "fused": (
        "fused-operator",
        "ascend gaudi portable",
        """
def attend(q, k, v):
    scores = q @ k.transpose(-2, -1) * 0.1
    weights = scores.softmax(dim=-1)  # all=advice:fused-operator
    return weights @ v
def classify(x, w):
    return (x @ w.transpose(0, 1)).softmax(-1)
def layer_norm(x):
    return x * torch.rsqrt((x - x.mean()).pow(2).mean(-1) + 1e-6)
def norm(x):
    variance = x.pow(2).mean(-1, keepdim=True)
    return x * torch.rsqrt(variance + 1e-6)  # all=advice:fused-operator
def rotate_half(a, b):
    return torch.cat((-b, a), dim=-1)  # ascend=advice:fused-operator gaudi=advice:fused-operator
def gate(a, b):
    return F.silu(a) * b  # ascend=advice:fused-operator
torch.optim.SGD(weights)  # ascend=advice:fused-operator gaudi=advice:fused-operator
torch.optim.SGD(others)
""",
    ),
    "already fused": (
        "fused-operator",
        "gaudi",
        """
if FusedSDPA:
    y = FusedSDPA.apply(q, k, v)
else:
    y = F.scaled_dot_product_attention(q, k, v)
""",
    ),
    "training loop": (
        "host-sync dynamic-shape",
        "ascend gaudi",
        """
for x in loader:
    keep = x > 0
    x[keep] = 1
    loss = model(x[keep]).sum()  # all=advice:dynamic-shape
    loss.backward()
    if log:
        print(loss.item())
    total += loss.item()  # all=advice:host-sync
    count += hits.item()
for x in validation:
    total += model(x).item() + len(x.nonzero())
""",
    ),
    "libraries": (
        "library",
        "ascend gaudi",
        """
from transformers import Trainer  # all=review:library
import transformers
import vllm  # all=review:library
import lightning as L  # all=review:library
L.Trainer(accelerator="gpu")  # all=manual:library
""",
    ),
    "extensions": (
        "cuda-kernel cuda-extension kernel-call",
        "ascend portable",
        {
            "setup.py": """
from torch.utils.cpp_extension import CppExtension, CUDAExtension
CUDAExtension("pkg._C", ["bind.cpp", "scale.cu"])  # all=manual:cuda-extension
CppExtension("host_ops", ["host.cpp"])
""",
            "scale.cu": """
// __global__ void old(float* x) {}
__global__ void scale_kernel(float* x) {}  // # all=manual:cuda-kernel
""",
            "bind.cpp": """
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("scale", &scale_cuda); m.def("score", &eval::score); }
TORCH_LIBRARY(mine, m) { m.def("shift(Tensor x) -> Tensor"); m.def("sort(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(mine, CUDA, m) { m.impl("shift", &shift); }
TORCH_LIBRARY_IMPL(mine, CPU, m) { m.impl("sort", &sort); }
""",
            "host.cpp": 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("tidy", &tidy); }',
            "api.cpp": 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("query", &query_fast); }',
            "query.cpp": "#include <cuda.h>\nint query_fast(int x);",
            "score.cpp": "namespace eval { int score(int x) { return x; } }",
            "pkg/__init__.py": "",
            "pkg/jit.py": """
from torch.utils.cpp_extension import load, load_inline
sources = ["a.cpp"]
sources += ["a.cu"]
fast = load("fast", sources)  # all=manual:cuda-extension
slow = load_inline("slow", cpp_sources="int f();")
fast.run()  # all=manual:kernel-call
slow.f()
""",
            "pkg/ops.py": """
import torch, host_ops
from . import _C, points_cuda
from .jit import fast, slow
_C.scale(x)  # all=manual:kernel-call
points_cuda.query(x)  # all=manual:kernel-call
torch.ops.mine.shift(x)  # all=manual:kernel-call
torch.ops.mine.sort(x), host_ops.tidy(x), _C.score(x), slow.f(), scaler.scale(x)
fast.run()  # all=manual:kernel-call
""",
        },
    ),
    "optional extension": (
        "cuda-kernel cuda-extension kernel-call",
        "gaudi",
        {
            "setup.py": "from torch.utils.cpp_extension import CUDAExtension\n"
            'CUDAExtension("fast", ["k.cu"])  # all=advice:cuda-extension',
            "k.cu": "__global__ void k() {}  // # all=advice:cuda-kernel",
            "a.py": "try:\n    import fast\nexcept ImportError:\n    fast = None\n"
            "y = fast.run(x) if fast else x  # all=advice:kernel-call",
        },
    ),
    "a subpackage with a library's name": (
        "cuda-library triton-kernel",
        "gaudi",
        {
            "pkg/__init__.py": "",
            "pkg/triton/__init__.py": "",
            "pkg/triton/add.py": "import triton  # all=manual:cuda-library\n@triton.jit\n"
            "def add(x):  # all=manual:triton-kernel\n    pass\nadd[(1,)](x)  # all=manual:triton-kernel",
        },
    ),
    "torchscript": (
        "cuda-api",
        "gaudi",
        """
def export(model):
    return torch.jit.script(model)  # all=review:cuda-api
def serve(model, device):
    return torch.jit.trace(model.to(device), x)  # all=manual:cuda-api
""",
    ),
    "triton": (
        "triton-kernel",
        "ascend gaudi",
        {
            "kernels.py": "import triton\n@triton.jit\ndef add(x):  # all=manual:triton-kernel\n    pass",
            "maybe.py": "try:\n    import triton\n    @triton.jit\n    def mul(x):  # all=advice:triton-kernel\n"
            "        pass\nexcept ImportError:\n    pass",
            "a.py": "from kernels import add\nadd[(1,)](x)  # all=manual:triton-kernel\ntable = {}\ntable[0](x)",
        },
    ),
}


@pytest.mark.parametrize(("case", "target"), [(name, to) for name, case in CASES.items() for to in case[1].split()])
def test_findings_are_on_the_marked_lines(offramp, project, case, target):
    rules, _, files = CASES[case]
    root = project(files if isinstance(files, dict) else {"a.py": HEAD + files})
    expected = {
        (str(path.relative_to(root)), number, level, rule)
        for path in root.rglob("*.*")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for to, level, rule in re.findall(
            r" ([\w.]+)=(\w+):([\w-]+)", line.partition("  #")[2] or line.partition("// #")[2]
        )
        if to in ("all", target)
    }
    findings = offramp("scan", root, *TARGETS[target], "--format", "json").findings
    assert {(f["path"], f["line"], f["level"], f["rule"]) for f in findings if f["rule"] in rules.split()} == expected
    assert all(f["remedy"] for f in findings)


def test_a_cause_is_reported_once_for_the_project(offramp, project):
    root = project(dict.fromkeys(("b.py", "a.py", "c.py"), "import torch\ntorch.manual_seed(0)\n"))
    [finding] = offramp("scan", root, "--to", "ascend", "--format", "json", status=0).findings
    assert finding["path"] == "a.py"
    assert "2 more places" in finding["remedy"]


def test_plain_cpp_alone_is_nothing_to_scan(offramp, project):
    offramp("scan", project({"a.cpp": "int f();"}), "--to", "ascend", status=2)
    kernel = b"\xef\xbb\xbf// caf\xe9\r\n\r\n__global__ void k() {}\r\n"
    [finding] = offramp("scan", project({"K.CU": kernel}), "--to", "ascend", "--format", "json", status=1).findings
    assert (finding["rule"], finding["line"]) == ("cuda-kernel", 3)


def test_unknown_apis_are_a_count_unless_asked_for(offramp, project):
    known = "nn.Parameter(x), torch.amp.autocast('cpu'), dist.destroy_process_group(), torch.optim.Adam(x).step()"
    root = project({"a.py": f"{HEAD}{known}\ntorch.frobnicate(x)\n"})
    quiet = offramp("scan", root, "--to", "ascend", "--format", "json").json
    assert quiet["summary"]["unknown_apis"] == 1
    assert "frobnicate" not in str(quiet["findings"])
    listed = offramp("scan", root, "--to", "ascend", "--unknown", "--format", "json").findings
    assert [(f["line"], f["level"]) for f in listed if f["rule"] == "unknown-api"] == [(6, "review")]


LIBRARY = {
    "lib/__init__.py": "from .layers import Block\nfrom .run import *\n",
    "lib/kernels.py": """
        from torch.utils.cpp_extension import load
        def launch(x):
            return load("k", ["k.cu"]).go(x)
    """,
    "lib/layers.py": """
        from . import kernels
        class Base:
            def forward(self, x):
                return self.inner(x)
            def inner(self, x):
                return kernels.launch(x)
        class Block(Base):
            pass
    """,
    "lib/run.py": """
        import torch
        from .kernels import launch
        def run(x, fast=False):
            return launch(x) if fast else x
        def safe(x):
            kinds = ["cuda", "cpu"]
            return torch.cuda.is_available() and safe(x.to(kinds[1]))
        def move(x):
            return x.float().cuda()
    """,
}


@pytest.mark.parametrize("by_path", [False, True])
def test_follow_gives_the_chain(offramp, project, by_path):
    site = project(LIBRARY, "site")
    root = project({"a.py": "import lib\nlib.Block()\nlib.run(1)\nlib.safe(1)\nlib.move(1)\n"})
    assert offramp("scan", root, "--to", "gaudi", "--format", "json", status=0).findings == []
    flags = ["--follow", site / "lib" if by_path else "lib", "--format", "json"]
    block, run, move = offramp("scan", root, "--to", "gaudi", *flags, env={"PYTHONPATH": str(site)}, status=1).findings
    assert (block["line"], block["level"], run["line"], run["level"]) == (2, "manual", 3, "review")
    assert (
        "lib.layers.Block -> lib.layers.Base.forward -> lib.layers.Base.inner -> lib.kernels.launch" in block["message"]
    )
    assert (move["line"], move["level"]) == (5, "manual")
    assert "lib/kernels.py:3" in run["message"]


def test_follow_does_not_run_the_package_and_names_a_missing_one(offramp, project, tmp_path):
    site = project({"loud/__init__.py": f"open({str(tmp_path / 'ran')!r}, 'w')\n"}, "site")
    root = project({"a.py": "import loud\n"})
    offramp("scan", root, "--to", "ascend", "--follow", "loud", env={"PYTHONPATH": str(site)}, status=0)
    assert not (tmp_path / "ran").exists()
    assert "no_such_package" in offramp("scan", root, "--to", "ascend", "--follow", "no_such_package", status=2).stderr


def test_follow_finds_no_certain_blocker_in_a_library_that_supports_the_target(offramp, project):
    root = project({"a.py": "from accelerate import Accelerator\nAccelerator().prepare(model)\n"})
    findings = offramp("scan", root, "--to", "gaudi", "--follow", "accelerate", "--format", "json", status=0).findings
    assert "library" in {f["rule"] for f in findings}
