"""Ported TensorFlow code trains on two simulated NPUs as the original does, and faults are caught."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rehearsing import found

FIXTURES = Path(__file__).parent / "fixtures" / "tensorflow"
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_USE_LEGACY_KERAS": "1", "CUDA_VISIBLE_DEVICES": ""}
extended = pytest.mark.extended

# Horovod in one process, as the reference for a port.
ONE_PROCESS_HOROVOD = {
    "horovod/__init__.py": "",
    "horovod/tensorflow/__init__.py": """
        import types
        import tensorflow as tf

        same = lambda value, *args, **kwargs: value
        init, rank, size = lambda: None, lambda: 0, lambda: 1
        allreduce = allgather = broadcast = broadcast_variables = DistributedOptimizer = DistributedGradientTape = same
        Compression = types.SimpleNamespace(fp16=None)
        BroadcastGlobalVariablesHook = lambda root: tf.compat.v1.train.SessionRunHook()
    """,
    "horovod/tensorflow/keras.py": """
        from horovod.tensorflow import *

        names = "BroadcastGlobalVariablesCallback MetricAverageCallback LearningRateWarmupCallback".split()
        callbacks = types.SimpleNamespace(**dict.fromkeys(names, lambda *args, **kwargs: tf.keras.callbacks.Callback()))
    """,
}


@pytest.fixture
def python(request):
    """An interpreter with the current TensorFlow, or with 2.6. See docs/tensorflow.md for the second."""
    if getattr(request, "param", "current") == "current":
        return sys.executable
    return os.environ.get("OFFRAMP_TF26_PYTHON") or pytest.skip("OFFRAMP_TF26_PYTHON is not set")


@pytest.fixture
def on_ranks(rehearse, tmp_path, python):
    def run(*command, ranks=2, flags="", env=None, **options):
        cards = [{"device_id": str(n), "device_ip": f"127.0.0.{n + 2}", "rank_id": str(n)} for n in range(ranks)]
        servers = [{"server_id": "127.0.0.1", "device": cards}]
        table = {"version": "1.0", "status": "completed", "server_count": "1", "server_list": servers}
        (tmp_path / "table.json").write_text(json.dumps(table))
        launch = ["offramp", "launch", "--to", "ascend", "--rank-table", "table.json", "--"]
        return rehearse(f"--to ascend {flags}", [*launch, python, *command], env={**QUIET, **(env or {})}, **options)

    return run


def results(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def case(script, flags="", chip="a2", release="current", marks=extended):
    return pytest.param(script, flags, chip, release, marks=marks, id=f"{script}{flags}-{chip}-{release}")


@pytest.mark.parametrize(
    ("script", "flags", "chip", "python"),
    [
        case("mirrored", marks=()),
        case("horovod_session", "-d horovod -c", marks=()),
        case("mirrored", chip="910"),
        case("horovod_eager"),
        case("one_device_loops", "--distributed"),
        case("one_device_fit", "--distributed"),
        case("one_device_session", "-d tf_strategy"),
        case("mirrored", chip="910", release="2.6"),
        case("horovod_eager", release="2.6"),
        case("horovod_session", release="2.6"),
        case("one_device_loops", "--distributed", release="2.6"),
        case("one_device_fit", "--distributed", release="2.6"),
        case("one_device_keras_session", "--distributed", release="2.6"),
        case("mirrored_estimator", "-c", release="2.6"),
    ],
    indirect=["python"],
)
def test_two_ranks_train_as_the_original(offramp, project, on_ranks, tmp_path, script, flags, chip, python):
    source = project({name: (FIXTURES / name).read_bytes() for name in (f"{script}.py", "results.py")})
    environment = {
        **os.environ,
        **QUIET,
        "RESULTS": "original",
        "PYTHONPATH": str(project(ONE_PROCESS_HOROVOD, "site")),
    }
    subprocess.run([python, source / f"{script}.py"], cwd=tmp_path, env=environment, check=True)

    offramp("port", source, "--to", "ascend", "-o", "ported", *flags.split(), status=0)
    assert offramp("port", "ported", "--to", "ascend", "--diff", *flags.split(), status=0).stdout == ""
    result = on_ranks(f"ported/{script}.py", flags=f"--chip {chip}", env={"RESULTS": "ported"}, status=0)

    assert found(result, "review") == []
    assert "end with the same weights" in result.stderr
    assert "cannot show" in result.stderr
    for rank in (0, 1):
        for name, expected in results(tmp_path, "original-0").items():
            np.testing.assert_allclose(results(tmp_path, f"ported-{rank}")[name], expected, 1e-4, 1e-5, err_msg=name)


both_releases = pytest.mark.parametrize("python", ["current", pytest.param("2.6", marks=extended)], indirect=True)


@both_releases
def test_faults_of_one_rank(on_ranks):
    script = """
        import tensorflow as tf
        import npu_device as npu
        early = tf.constant(1.0)
        npu.open().as_default()
        npu.global_options().precision_mode = "allow_mix_precision"

        @tf.function(jit_compile=True)
        def loop(batches, steps):
            for _ in tf.range(steps):
                batch = next(batches)
                tf.square(tf.cast(batch, tf.float64))

        batches = tf.data.Dataset.range(9).map(lambda n: tf.cast([n], tf.float64) * 2).batch(2)
        batches = iter(batches)
        npu.set_npu_loop_size(2)
        loop(batches, tf.constant(2))
        loop(batches, tf.constant(3))
        try:
            tf.distribute.Server({"worker": ["127.0.0.2:1"]})
        except RuntimeError:
            pass
    """
    result = on_ranks("train.py", ranks=1, script=script, status=1)
    late = [("tf-late-open", 4), ("tf-late-open", 5)]
    assert found(result, "manual") == [*late, ("tf-dtype", 11), ("tf-loop-size", 17), ("tf-cluster", 19)]
    assert found(result, "advice") == [("tf-short-batch", 10)]


TWO_RANKS = """
    import npu_device as npu
    rank = npu.open().as_default().worker_id
    import tensorflow as tf
    from npu_device.distribute.hccl import npu_callbacks_append
    tf.random.set_seed(rank)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[2])])
    wrap = npu.distribute.npu_distributed_keras_optimizer_wrapper
    x = tf.random.normal([4, 2])
    {}
"""


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("model.compile(wrap('sgd'), 'mse'); model.fit(x, x, callbacks=npu_callbacks_append())", "tf-no-broadcast"),
        ("npu.distribute.all_reduce(x) if rank else None", "ranks"),
        pytest.param("npu.distribute.all_reduce(x[rank:])", "ranks", marks=extended),
        pytest.param(
            "npu.distribute.broadcast(model.variables); model.compile('sgd', 'mse'); model.fit(x, x)",
            "tf-drift",
            marks=extended,
        ),
    ],
    ids=["dead callback", "vanished rank", "different shapes", "no all-reduce"],
)
def test_faults_between_ranks(on_ranks, line, rule):
    result = on_ranks("train.py", script=TWO_RANKS.format(line), status=1)
    assert found(result, "manual") == [(rule, 9)]


@extended
def test_code_that_never_opens_the_npu_does_not_pass(on_ranks):
    result = on_ranks("train.py", ranks=1, script="import tensorflow as tf\ntf.ones(2) + 1\n", status=1)
    assert [rule for rule, _ in found(result, "manual")] == ["nothing-ran"]


@extended
@both_releases
def test_the_model_gardens_resnet(offramp, on_ranks, rehearse, tmp_path, python):
    packages = ["tf-models-official==2.6.0", "tensorflow-model-optimization", "dm-tree", "attrs", "absl-py==1.4.0"]
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "-t", tmp_path / "site", *packages], check=True)
    garden = tmp_path / "site" / "official" / "vision" / "image_classification" / "resnet"
    shutil.copytree(garden, tmp_path / "resnet")
    main = "resnet_ctl_imagenet_main.py"
    flags = ["--use_synthetic_data", "--batch_size=4", "--skip_eval", f"--model_dir={tmp_path / 'model'}"]
    site = {**QUIET, "PYTHONPATH": str(tmp_path / "site")}
    offramp("port", "resnet", "--to", "ascend", "--in-place", "--force", "--distributed", "--main", main, status=0)

    command = [f"resnet/{main}", *flags, "--train_steps=2"]
    assert "2 ranks start and end with the same weights" in on_ranks(*command, env=site, status=0).stderr
    on_ranks(*command, ranks=1, env=site, status=0)
    rehearse("--to ascend", [python, *command], env=site, status=0)

    driver, one_step = FIXTURES / "resnet_gradients.py", [*flags, "--train_steps=1"]
    on_ranks(driver, f"resnet/{main}", *one_step, env={**site, "RESULTS": "ported"}, status=0)
    original = {**os.environ, **site, "RESULTS": "original"}
    subprocess.run([python, driver, garden / main, *one_step], cwd=tmp_path, env=original, check=True)
    expected, ported = np.load(tmp_path / "original.npz"), np.load(tmp_path / "ported.npz")
    for name, gradient in expected.items():
        # The L2 term adds about 1e-5 to a gradient, so this would also show that term doubled.
        np.testing.assert_allclose(ported[name], gradient, rtol=1e-5, atol=1e-6, err_msg=name)


@extended
@both_releases
def test_tensorflow_one_code_is_rehearsed_as_it_is_written(offramp, project, on_ranks):
    script = """
        import tensorflow as tf
        x = tf.placeholder(tf.float64, [2])
        with tf.Session() as session:
            print(session.run(tf.log(x), {x: [1, 1]}))
    """
    offramp("port", project({"old.py": script}), "--to", "ascend", "-o", "ported", status=1)
    result = on_ranks("ported/old.py", ranks=1, status=1)
    assert "[0. 0.]" in result.stdout
    assert found(result, "manual") == [("tf-dtype", 5)]
