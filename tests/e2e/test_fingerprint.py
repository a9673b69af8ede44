"""fingerprint.so against docs/pack-format.md, worked out with NumPy."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest
from offramp.snapshot.fingerprint import Fingerprints, array_view, bytes_view

FLAGS = Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(
    params=[name for name, flag in {"baseline": ":", "v3": "avx2", "v4": "avx512vl"}.items() if flag in FLAGS]
)
def fingerprints(offramp, request):
    folder = offramp("snapshot-begin", status=0).stdout
    chosen = Fingerprints(f"{folder}/fingerprint.so")
    chosen._function = ctypes.CDLL(f"{folder}/fingerprint.so")[f"offramp_fingerprint_{request.param}"]
    shutil.rmtree(folder)
    return chosen


def splitmix(index):
    bits = (index.astype("uint64") + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def check(facts, array):
    values = array.astype("float64").ravel()
    index = np.flatnonzero(np.isfinite(values))
    assert facts["nonfinite"] == len(values) - len(index)
    values = values[index]
    norm = np.linalg.norm(values)
    assert (facts["min"], facts["max"]) == (values.min(), values.max())
    assert facts["norm"] == pytest.approx(norm, rel=1e-6, abs=0)
    assert facts["mean"] == pytest.approx(values.mean(), abs=1e-6 * norm / len(values) ** 0.5)
    terms = (
        values * ((splitmix(index % 2048) >> 40) / 2**23 - 1) * 3**0.5 * np.where(splitmix(index // 2048) & 1, 1, -1)
    )
    for row, figure in enumerate(facts["sketch"]):
        signs = np.where(np.bitwise_count(row & (index // 2 % 16)) & 1, -1, 1)
        assert figure == pytest.approx((terms * signs).sum(), abs=2e-6 * norm)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int64", "int8", "uint8", "bool"])
def test_figures(fingerprints, dtype):
    source = np.random.default_rng(0)
    for size in (1, 31, 32, 2048, 2049, 10_007):
        for scale in (100, 1e-6, 1e-25, 1e25) if dtype in ("float32", "bfloat16", "float64") else (100, 1e-6):
            array = (source.normal(size=size) * scale).astype(dtype.replace("bfloat16", "float32"))
            if "float" in dtype and size > 3000:
                array[[5, 2500]] = np.nan, -np.inf
            view = array_view(array)
            if dtype == "bfloat16":
                view = array_view((array.view("uint32") >> 16).astype("uint16"))._replace(dtype=dtype)
                array = (array.view("uint32") & 0xFFFF0000).view("float32")
            check(fingerprints.of(view), array)


def test_the_hash_is_xxh3_of_the_elements_in_order(fingerprints):
    assert fingerprints.of(bytes_view(b""))["hash"] == "2d06800538d394c2"
    array = np.random.default_rng(0).normal(size=(9, 40, 30)).astype("float32")
    for other in (
        array,
        array.transpose(2, 0, 1),
        array[::-2, :, 3:],
        np.broadcast_to(array[0, 0], (99, 30)),
        array[:0],
    ):
        assert fingerprints.of(array_view(other))["hash"] == fingerprints.digest(other.tobytes())
