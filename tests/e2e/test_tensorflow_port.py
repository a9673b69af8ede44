"""What scan and port make of TensorFlow code. tests/e2e/test_tensorflow_training.py runs the results."""

import stat
import textwrap

import openpyxl
import pytest

EAGER = "import tensorflow as tf\n"
SESSIONS = "import tensorflow as tf\nx = tf.placeholder(tf.float32)\n"
DATA = "data = tf.data.Dataset.range(9)\n"


@pytest.fixture
def port(offramp, project, tmp_path):
    """The ported text of train.py and the findings. A second port must change nothing."""

    def run(source, *flags, others=None):
        project({"train.py": source, **(others or {})})
        result = offramp("port", "project", "--to", "ascend", "-o", "out", "--format", "json", *flags, input="")
        assert offramp("port", "out", "--to", "ascend", "--diff", *flags).stdout == ""
        return (tmp_path / "out" / "train.py").read_text(), result.findings

    return run


def levels(findings, rule):
    return [(f["level"], f["line"]) for f in findings if f["rule"] == rule]


def cases(*texts):
    """Each is `source => ported`, or a source that must stay as it is."""
    pairs = [textwrap.dedent(text).strip("\n").partition(" => ") for text in texts]
    return pytest.mark.parametrize(("source", "ported"), [(old, new or old) for old, _, new in pairs])


@cases(
    "tf.Session() => tf.Session(config=npu_init.npu_config_proto())",
    "tf.Session('', None, c) => tf.Session('', None, npu_init.npu_config_proto(c))",
    "tf.train.MonitoredTrainingSession(config=c) => Session(config=npu_init.npu_config_proto(c))",
    "tf.train.Supervisor().managed_session() => .managed_session(config=npu_init.npu_config_proto())",
    "requests.Session()",
    "tf.GraphOptions() => npu_init.npu_graph_options(tf.GraphOptions())",
    "tf.OptimizerOptions() => npu_init.npu_optimizer_options(tf.OptimizerOptions())",
    "tf.estimator.Estimator(f) => Estimator(f, config=npu_init.npu_run_config_init())",
    "tf.estimator.DNNClassifier([2], config=c) => config=npu_init.npu_run_config_init(c)",
    "tf.estimator.RunConfig() => RunConfig(save_summary_steps=0)",
    "tf.estimator.RunConfig(save_summary_steps=5)",
    "tf.contrib.tpu.TPUEstimator(use_tpu=t, config=c) => (use_tpu=False, config=npu_init.npu_run_config_init(c), "
    "eval_on_tpu=False, export_to_tpu=False)",
    "tf.keras.backend.clear_session() => npu_init.npu_clear_session()",
    "m.compile('sgd') => npu_keras_sess = npu_init.set_keras_session_npu_config()\ntf.keras.Sequential()",
    "tf.nn.dropout(x, rate=a + b) => npu_init.npu_ops.dropout(x, keep_prob=1 - (a + b))",
    "tf.nn.dropout(x, 0.9) => npu_init.npu_ops.dropout(x, 0.9)",
    "tf.nn.dropout(x, 0.9, noise_shape=[1])",
    "tf.layers.dropout(x) => from npu_bridge.estimator.npu import npu_convert_dropout",
    "tf.device('/gpu:%d' % i) => tf.device('/cpu:0')",
    "tf.device(tf.train.replica_device_setter())",
    "tf.device(tf.train.replica_device_setter(worker_device='/gpu:0', cluster=c))",
    "tf.device('/job:worker/task:1/gpu:0')",
    "def gelu(x):\n    y = record(x)\n    return 0.5 * x * (1 + tf.erf(x / tf.sqrt(2.0)))",
    "a = tf.config.experimental.set_memory_growth(g, True) => a = None",
    "tf.config.experimental.VirtualDeviceConfiguration(9) => VirtualDeviceConfiguration(None)",
    "tf.config.set_soft_device_placement(False) => placement(True)",
    "tf.xla.experimental.jit_scope() => jit_scope(compile_ops=False)",
    "tf.config.optimizer.set_experimental_options(o) => options(npu_init.experimental_options)",
    "tf.train.experimental.MixedPrecisionLossScaleOptimizer(o, s) => npu_compat_v1.NPULossScaleOptimizer(o, s)",
    "tf.distribute.MirroredStrategy(); e.train(input_fn=f, hooks=(h,)) => hooks=npu_compat_v1.npu_hooks_append((h,))",
    "tf.estimator.Estimator(f).train(lambda: data.batch(8, False)) => data.batch(8, True)",
    "tf.estimator.Estimator(f).evaluate(lambda: data.batch(8)) => data.batch(8))",
    "tf.train.batch([x], 8)",
    "data.shard(10, 3)",
    "def gelu(x):\n    return x * tf.sigmoid(x)",
)
def test_sessions(port, source, ported):
    assert ported in port(f"{SESSIONS}{DATA}{source}\ntf.keras.Sequential()\n")[0]


@cases(
    "o = tf.train.AdamOptimizer() => npu_init.npu_distributed_optimizer_wrapper(tf.train.AdamOptimizer())",
    "m.compile(optimizer='adam') => optimizer=npu_init.npu_distributed_optimizer_wrapper('adam')",
    "m.fit(x, epochs=2) => m.fit(x, epochs=2, callbacks=npu_compat_v1.npu_callbacks_append())",
    "from sklearn.svm import SVC\nSVC().fit(x)",
    "import os\nos.environ.get('HOME')",
    "print(n := 2)",
    "tf.estimator.TrainSpec(f) => TrainSpec(f, hooks=npu_compat_v1.npu_hooks_append())",
    "s.run(tf.global_variables_initializer()) => ())\ns.run(npu_compat_v1.broadcast_global_variables())",
    "o.apply_gradients(zip(tf.gradients(x, [w]), [w])) => npu_init.npu_allreduce(tf.gradients(x, [w]))",
)
def test_sessions_on_several_ranks(port, source, ported):
    assert ported in port(f"{SESSIONS}{source}\n", "-d", "tf_strategy")[0]


def test_a_gelu_method_keeps_its_argument_and_comments(port):
    source = """
        import numpy as np
        import tensorflow.compat.v1 as tf

        class Block:
            def gelu(self, x):
                '''Smooth.'''
                # From the paper.
                cdf = 0.5 * (1.0 + tf.tanh((np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3)))))
                return x * cdf
    """
    assert port(source)[0].endswith("'''\n        # From the paper.\n        return npu_init.npu_unary_ops.gelu(x)\n")


@cases(
    "m.fit(data.shuffle(9).batch(4).prefetch(1)) => .batch(4, drop_remainder=True).prefetch(1)",
    "a = data.batch(4)\nb = data.batch(5)\nm.fit(a, validation_data=b) => True)\nb = data.batch(5)\n",
    "a = data.batch(4)\nm.fit(a)\nm.evaluate(a)",
    "m.fit(data.batch(4, drop_remainder=keep))",
    "def read(is_training):\n    return data.batch(4) => data.batch(4, drop_remainder=is_training)",
    "m.fit(frame.batch(4))",
    "from tensorflow.keras import mixed_precision as p\np.LossScaleOptimizer(o) => npu_compat.NpuLossScaleOptimizer(o)",
    "isinstance(o, tf.keras.mixed_precision.LossScaleOptimizer)",
    "for gpu in gpus:\n    tf.config.experimental.set_memory_growth(gpu, True) => for gpu in gpus:\n    pass\n",
    "s = tf.distribute.MultiWorkerMirroredStrategy(options) => s = npu_compat.NPUStrategy()",
    "tf.distribute.OneDeviceStrategy('/gpu:0') => OneDeviceStrategy('/cpu:0')",
    "tf.nn.dropout(x, 0.1)",
    "@tf.function\ndef f():\n    for _ in tf.range(N):\n        next(i)\nf() => npu_compat.set_npu_loop_size(N)\nf()",
    "@tf.function\ndef f(n):\n    for i in tf.range(n):\n        tf.print(i)\nf(3)",
)
def test_eager_code(port, source, ported):
    assert ported in port(f"{EAGER}{DATA}{source}\n")[0]


def test_the_npu_opens_once_after_the_environment_is_set_and_before_any_tensor(port, tmp_path):
    source = "import os\nos.environ['A'] = '1'\nimport numpy\nfrom model import run\nrun()\n"
    text, _ = port(source, others={"model.py": EAGER + "ONE = tf.ones(1)\ndef run(): pass\n"})
    assert text == source.replace("import numpy", "import npu_device as npu\nnpu.open().as_default()\nimport numpy")
    assert "npu" not in (tmp_path / "out" / "model.py").read_text()


def test_a_file_follows_those_that_import_it_and_star_imports_resolve(port, tmp_path):
    others = {
        "parts.py": EAGER + "tf.nn.dropout(x, 0.5)\n",
        "new.py": "from tensorflow.keras.layers import *\nDense(1)\n",
    }
    text, _ = port(SESSIONS + "import parts\n", others=others)
    assert "from npu_bridge import npu_init" in text
    assert "npu_ops.dropout" in (tmp_path / "out" / "parts.py").read_text()
    assert "npu.open().as_default()" in (tmp_path / "out" / "new.py").read_text()


def test_batches_are_followed_into_other_files(port, tmp_path):
    reader = "def {}():\n    return tf.data.Dataset.range(9).batch(4)\n"
    others = {"data.py": EAGER + reader.format("first") + reader.format("second")}
    port(EAGER + "import data\nm.fit(data.first(), validation_data=data.second())\n", others=others)
    first, second = (tmp_path / "out" / "data.py").read_text().split("def second")
    assert "drop_remainder=True" in first
    assert "drop_remainder" not in second


def test_a_loss_of_unknown_shape_leaves_training_on_one_device(port):
    loop = """
        for x in tf.data.Dataset.range(8).batch(4):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(model(x)) / len(x)
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    """
    text, findings = port(EAGER + textwrap.dedent(loop), "--distributed")
    assert levels(findings, "tf-distributed") == [("manual", 6)]
    assert "npu_compat" not in text


def test_every_horovod_name_is_defined_or_reported(port, tmp_path):
    source = "import horovod.tensorflow as hvd\nhvd.init()\nhvd.callbacks.MetricAverageCallback()\nhvd.alltoall(1)\n"
    text, findings = port(source)
    assert "import npu_compat as hvd\n" in text
    assert levels(findings, "tf-horovod") == [("auto", 1), ("manual", 4)]
    support = (tmp_path / "out" / "npu_compat.py").read_text()
    assert "\ncallbacks = " in support
    assert "DistributedGradientTape" not in support


def test_a_project_may_hold_both_frameworks(port, tmp_path):
    logs = "import torch\nimport tensorflow as tf\ntf.summary.scalar('a', torch.ones(1).cuda())\n"
    text, _ = port(EAGER + "tf.distribute.MirroredStrategy()\n", others={"other.py": logs})
    other = (tmp_path / "out" / "other.py").read_text()
    assert "torch" not in text + (tmp_path / "out" / "npu_compat.py").read_text()
    assert "import torch_npu" in other
    assert "npu_device" not in other


def test_huaweis_flags_keep_line_ends_and_modes(offramp, project, tmp_path):
    source = project({"a.py": b"import tensorflow.compat.v1 as tf\r\ntf.Session()"})
    (source / "a.py").chmod(0o755)
    offramp("port", "-i", source, "-o", "out", "-r", "report", "-m", source / "a.py", "-d", "horovod", "-c", status=0)
    ported = tmp_path / "out" / "project" / "a.py"
    assert ported.read_bytes().decode().split("\r\n") == [
        "import npu_device as npu",
        "npu.compat.enable_v1()",
        "import tensorflow.compat.v1 as tf",
        "from npu_device.compat.v1 import npu_init",
        "tf.Session(config=npu_init.npu_config_proto())",
    ]
    assert stat.S_IMODE(ported.stat().st_mode) == 0o755


def test_scan(offramp, project, tmp_path):
    source = """
        import cupy, keras
        import tensorflow as flow
        from tensorflow.keras.layers import ConvLSTM2D as Cell, Layer
        Cell(2, 2), Layer()
        flow.keras.optimizers.AdamW()
        flow.data.Dataset.range(3).ragged_batch(2)
        flow.cast(1, flow.float64), flow.zeros(1, dtype="complex64")
        dtype == flow.float64
        flow.distribute.TPUStrategy()
    """
    project({"a.py": source})
    findings = offramp("scan", "project", "--to", "ascend", "--format", "json", "-r", "report", status=1).findings
    assert levels(findings, "tf-standalone-keras") == [("manual", 1)]
    assert levels(findings, "tf-unsupported") == [("review", 4), ("manual", 9)]
    assert levels(findings, "tf-release") == [("manual", 5), ("manual", 6)]
    assert levels(findings, "tf-dtype") == [("manual", 7)] * 2
    assert any("cupy" in f["message"] and f["level"] == "manual" for f in findings)
    rows = list(openpyxl.load_workbook(tmp_path / "report" / "report.xlsx")["APIs"].values)
    assert ("tf.keras.layers.Layer", "2.6.5", "unsupported", 1) in rows
    assert ("tf.cast", "2.6.5", "supported", 1) in rows


def test_gaudi_has_no_tensorflow(offramp, project):
    project({"a.py": EAGER + "tf.keras.Sequential()\n"})
    assert (
        "Intel ended support for TensorFlow on Gaudi in 1.14"
        in offramp("scan", "project", "--to", "gaudi", status=1).stdout
    )
