"""What a kernel leaves to XLA: missing operations, callbacks, and a JAX that has changed."""

import inspect
import os
import runpy

import emulator
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxnet.compiler import internals
from jaxnet.compiler.graph import CallbackError, UnsupportedError
from jaxnet.compiler.operations.table import ROUTINES
from jaxnet.compiler.program import Signature, program_of, trace
from jaxnet.compiler.targets import cpu, cuda

X = np.arange(1, 13, dtype=np.float32).reshape(4, 3)


def kernel_of(function, *arguments):
    signature = Signature.of(arguments, 0)
    return cpu.CpuKernel(program_of(trace(function, signature), signature, True), cpu.host())


def refusal_of(function):
    with pytest.raises(UnsupportedError) as caught:
        kernel_of(function, X)
    return caught.value


def test_a_refusal_lists_all_that_is_missing_with_the_users_lines():
    def function(x):
        first = jnp.fft.rfft(x).real
        second = jnp.fft.rfft(x + 1).real
        third = lax.fori_loop(0, 2, lambda _, x: lax.reduce_precision(x, 5, 10), x)
        return first, second, third, jnp.linalg.eigvalsh(jnp.diag(x).astype(complex))

    error, (lines, start) = refusal_of(function), inspect.getsourcelines(function)
    at = [f"\n    {__file__}:{start + k}: {line.strip()}" for k, line in enumerate(lines)]
    assert f"the operation fft{at[1]}{at[2]}\n" in str(error)
    assert f"the operation reduce_precision to fewer bits{at[3]}\n" in str(error)
    assert f"the operation custom_call eigh{at[4]}" in str(error)
    assert error.what.startswith("values of type complex<f32>, or the operation fft, or ")
    assert len(error.what) < 80


def test_the_users_line_is_found_through_a_library_and_in_any_folder(tmp_path):
    # Windows allows no quotes in a name, but has a backslash before it.
    name = "2B Zoë.py" if os.name == "nt" else 'Zoë "1A"\\2B.py'
    library, script = tmp_path / "site-packages" / "library.py", tmp_path / name
    library.parent.mkdir()
    library.write_text("def halved(x):\n    return x.astype('bfloat16')\n")
    script.write_text("def run(x):\n    return halved(x)\n")
    run = runpy.run_path(script, runpy.run_path(library))["run"]
    assert str(refusal_of(run)).endswith(f"bf16\n    {script}:2: return halved(x)")


def checked(x, is_wrong):
    """As Equinox's `error_if` does it."""

    def fail(x):
        raise ValueError("a check failed")

    return lax.cond(is_wrong, lambda: jax.pure_callback(fail, jax.typeof(x), x), lambda: x)


def doublings(x):
    """It would never end if it went on with zeros."""
    return lax.while_loop(lambda x: x.sum() < 99, lambda x: 2 * checked(x, x[0] < 0), x)


def test_a_callback_stops_the_kernel_only_if_a_run_reaches_it(target):
    x = np.tile(X, (10, 1))
    many = target.fuse(doublings, 0) if target.name != "cpu" else kernel_of(doublings, x)
    np.testing.assert_array_equal(jax.tree.leaves(many(x))[0][:4], list(map(doublings, X)))
    for run in (0, 21, 39):
        with pytest.raises(CallbackError):
            many(np.where(np.arange(40)[:, None] == run, -x, x))


def test_a_run_reaches_no_callback_in_its_neighbours_branches_and_loops(target):
    def function(x):
        x = lax.cond(x[0] > 5, lambda: checked(x, x[0] < 5), lambda: x)
        return lax.while_loop(lambda x: x[0] < 9, lambda x: checked(x, x[0] >= 9) + 1, x)

    np.testing.assert_array_equal(target(function, X), X + np.c_[[8, 5, 2, 0]])


@pytest.mark.slow
def test_a_gpu_reports_a_callback_on_its_first_call_and_on_later_ones(monkeypatch):
    emulator.pretend_to_have_a_gpu(monkeypatch)
    signature = Signature.of((X,), 0)
    many = cuda.GpuLaunch(trace(doublings, signature), signature, jax.devices()[:1], len(X))
    assert many.results.shape == (3,)
    for _ in range(2):
        with pytest.raises(CallbackError):
            many(X - 2)
        np.testing.assert_array_equal(many(X), list(map(doublings, X)))


@pytest.mark.slow
def test_equinoxs_checks_compile():
    equinox = pytest.importorskip("equinox")
    kernel = kernel_of(lambda x: equinox.error_if(x, x.min() < 0, "negative") + 1, X)
    np.testing.assert_array_equal(kernel(X), [X + 1])
    with pytest.raises(CallbackError):
        kernel(X - 2)


def test_other_callbacks_are_refused():
    def printing(x):
        return lax.cond(x[0] > 0, lambda: jax.debug.print("{}", x) or x, lambda: -x)

    assert "callback with side effects" in str(refusal_of(printing))
    assert "outside a branch" in refusal_of(lambda x: jax.pure_callback(abs, jax.typeof(x), x)).what


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.delattr("jax.interpreters.mlir.LoweringParameters"),
        lambda patch: patch.setattr("jax.interpreters.mlir.LoweringParameters", lambda: None),
        lambda patch: patch.delattr("jax.extend.random.threefry2x32_p"),
        lambda patch: patch.setattr(internals.ir, "_name", "jax.extend.moved"),
        lambda patch: patch.setattr(jax.stages.Traced, "lower", lambda _, lowering_platforms: 0),
        lambda patch: patch.setitem(ROUTINES, "cholesky", lambda a, *, dropped: [a]),
    ],
)
def test_a_jax_that_has_changed_costs_a_warning(monkeypatch, change):
    change(monkeypatch)
    with pytest.warns(RuntimeWarning, match="has moved or changed"):
        assert (
            "a JAX that has changed" in refusal_of(lambda x: lax.linalg.cholesky(x[:1, None])).what
        )


def test_a_lowering_without_its_constants_costs_a_warning():
    with pytest.warns(RuntimeWarning, match="constants"), pytest.raises(UnsupportedError):
        internals.hoisted_constants(object())
