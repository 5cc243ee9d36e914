"""`repro.py`: one kernel as a script for the vendor, needing only TensorFlow and NumPy."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.models import layers
from harness.models.kernels import CrossEntropy, Kernel
from harness.results.folder import write_atomically
from harness.supervisor import stack
from harness.supervisor.kernel_check import LIMITS, KernelResult

REPRO_FILE = "repro.py"

_SCRIPT = '''\
"""{name}: exits 0 only if this kernel runs and agrees with the CPU."""
import faulthandler, os, sys
for name, value in {switches!r}.items(): os.environ.setdefault(name, value)
import numpy as np, tensorflow as tf
faulthandler.dump_traceback_later({timeout:g}, exit=True)  # a hang exits 1
tf.config.set_soft_device_placement(False)
getattr(tf.config.experimental, "enable_tensor_float_32_execution", bool)({tf32})
random = np.random.RandomState(0)
def values(*shape, scale=1.0): return tf.cast(scale * random.uniform(-1.7, 1.7, shape), "{dtype}")
inputs, weights, upstream = [{inputs}], [{weights}], {upstream}
def op(x, w, layout):
{body}
def run(device, dtype, layout):
    turn = lambda t, order: tf.transpose(t, order) if layout == "NCHW" and t.shape.rank == 4 else t
    @tf.function(autograph=False)
    def graph(x, w, dy):
        with tf.device(device):
            x, w = [tf.cast(t, dtype) for t in x], [tf.cast(t, {weight_dtype}) for t in w]
            y = turn(op([turn(t, [0, 3, 1, 2]) for t in x], w, layout), [0, 2, 3, 1])
            return {outputs}
    return [np.float64(t.numpy()) for t in graph(inputs, weights, upstream)]
for got, want in zip(run("{device}", "{dtype}", "{layout}"), run("CPU:0", "{exact}", "NHWC")):
    miss = abs(got - want) / np.sqrt(np.mean(want**2))
    error, largest = np.sqrt(np.mean(miss**2)), miss.max()
    print("relative error", error, "largest", largest)
    if not (error <= {limits[0]} and largest <= {limits[1]}): sys.exit("WRONG RESULT")
'''

_LSTM = """\
h, c = tf.unstack(x[1], axis=1) if x[1:] else [tf.zeros([x[0].shape[0], {units}], x[0].dtype)] * 2
outputs = []
for step in tf.unstack(x[0], axis=1):
    i, f, g, o = tf.split(step @ w[0] + w[2] + h @ w[1], 4, axis=1)
    c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(g)
    h = tf.sigmoid(o) * tf.tanh(c)
    outputs.append(h)
return tf.stack({result}, axis=1)"""


def save(
    path: Path, result: KernelResult, environ: Mapping[str, str], timeout: float | None
) -> None:
    with suppress(OSError):  # a full disk must not hide the verdict
        write_atomically(path, script(result, environ, timeout).encode())


def script(result: KernelResult, environ: Mapping[str, str], timeout: float | None) -> str:
    """The reference and the limits are those of `check`."""
    kernel, job = result.kernel, result.job
    layer, dtype = kernel.layer, kernel.dtype(job.precision)
    inputs = [f"values{(job.batch_size, *shape)}" for shape in kernel.inputs]
    if isinstance(layer, layers.MaxPool):  # kernels may break a tie either way
        grid = f"np.indices({kernel.inputs[0][:2]}) % {layer.size}"
        place = f"np.tensordot([{layer.size}, 1], {grid}, 1)[..., None]"
        inputs = [f"np.round(3 * tf.cast({inputs[0]}, 'float32')) * {layer.size**2} + {place}"]
    weights = [
        f"values({', '.join(map(str, weight.shape))}, scale={weight.deviation or 0.5:.3g})"
        for weight in layer.weights(kernel.inputs)
    ]
    wanted = ", ".join(f"(x + w)[{index}]" for index in kernel.gradients)
    exact = kernel.reference_dtype(job.precision, job.device)
    has_fp32_weights = isinstance(layer, layers.BatchNorm) and exact == "float32"
    return _SCRIPT.format(
        name=result.name,
        switches={
            name: value for name, value in stack.switches(environ).items() if "PATH" not in value
        },
        timeout=timeout or 600,
        tf32=job.precision == "tf32",
        dtype=dtype,
        inputs=", ".join(inputs),
        weights=", ".join(weights),
        upstream=f"values{(job.batch_size, *layer.output(kernel.inputs))}",
        body="\n".join(f"    {line}" for line in _body(kernel, exact).splitlines()),
        weight_dtype='"float32"' if has_fp32_weights else "dtype",
        outputs=f"tf.gradients(y, [{wanted}], tf.cast(dy, dtype))" if wanted else "[y]",
        device=f"{job.device.upper()}:0",
        layout="NHWC" if isinstance(layer, layers.LocalResponseNorm) else job.data_format,
        exact=exact,
        limits=LIMITS[job.precision],
    )


def _body(kernel: Kernel, exact: str) -> str:
    """Source for the op that harness/worker/ops.py builds. A test holds the two together."""
    shape = kernel.inputs[0]
    match kernel.layer:
        case layers.Conv(_, _, stride, padding):
            return f"return tf.nn.conv2d(x[0], w[0], {stride}, {padding!r}, layout)"
        case layers.Dense(units):
            rows = f"tf.reshape(x[0], [-1, {shape[-1]}])"
            return f"return tf.reshape(tf.matmul({rows}, w[0]), {[-1, *shape[:-1], units]})"
        case layers.Bias():
            return f"return tf.nn.bias_add(x[0], w[0]{', layout' * (len(shape) == 3)})"
        case layers.BatchNorm(_, epsilon, has_scale):
            scale = "w[1]" if has_scale else "tf.ones_like(w[0])"
            unfused = (
                'if x[0].dtype == "float64": return tf.nn.batch_normalization(x[0], '
                f"*tf.nn.moments(x[0], [0, 1, 2]), w[0], {scale}, {epsilon})\n"
            )
            return unfused * (exact == "float64") + (
                f"return tf.raw_ops.FusedBatchNormV3(x=x[0], scale={scale}, offset=w[0], mean=[], "
                f"variance=[], epsilon={max(epsilon, layers.LEAST_EPSILON)}, data_format=layout)[0]"
            )
        case layers.Relu():
            return "return tf.nn.relu(x[0])"
        case layers.LocalResponseNorm(n, k, alpha, beta):
            return f"return tf.nn.lrn(x[0], {n // 2}, {k}, {alpha}, {beta})"
        case layers.Pool(size, stride, padding):
            name = "max" if isinstance(kernel.layer, layers.MaxPool) else "avg"
            return f"return tf.nn.{name}_pool2d(x[0], {size}, {stride}, {padding!r}, layout)"
        case layers.SpatialMean():
            return 'return tf.reduce_mean(x[0], [2, 3] if layout == "NCHW" else [1, 2])'
        case layers.Add():
            return "return x[0] + x[1]"
        case layers.Concat():
            return 'return tf.concat(x, layout.index("C"))'
        case layers.Lstm(units, final_state):
            return _LSTM.format(units=units, result="[h, c]" if final_state else "outputs")
        case CrossEntropy():
            labels = 'np.ones(x[0].shape[:-1], "int64")'
            return f"return tf.nn.sparse_softmax_cross_entropy_with_logits({labels}, x[0])"
    raise TypeError(f"No source is defined for {kernel.layer!r}")
