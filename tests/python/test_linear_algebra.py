"""LAPACK and FFT, against JAX's `cpu` platform and NumPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import command
from helpers import normal
from jax import lax
from jax.lax import linalg

import pliant

DTYPES = ["float32", "float64", "complex64", "complex128"]


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64(True):
        yield


def random(*shape, dtype, seed=0):
    x = normal(*shape, dtype=np.float64, seed=seed)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * normal(*shape, dtype=np.float64, seed=seed + 1)
    return x.astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def positive(*shape, dtype):
    a = random(*shape, dtype=dtype)
    return a @ adjoint(a) + shape[-1] * np.eye(shape[-1], dtype=dtype)


def assert_close(got, want, roundings=50):
    """Equal to within so many roundings of the largest element, with NaNs in the same places."""
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for (path, ours), theirs in zip(
        jax.tree.leaves_with_path(got), jax.tree.leaves(want), strict=True
    ):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), path
        eps = np.finfo(theirs.dtype).eps if theirs.dtype.kind in "fc" else 0
        bound = roundings * eps * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, err_msg=str(path))


def every_routine(square, hermitian, tall):
    """Factors that differ from one LAPACK to the next are multiplied together again."""

    def svd(a, **options):
        u, values, vh = linalg.svd(a, **options)
        return values, u[..., :4] * values[:, None] @ vh[:, :4], adjoint(u) @ u, vh @ adjoint(vh)

    t, q = linalg.schur(square)
    reflectors, factors = jnp.linalg.qr(tall, mode="raw")
    reflectors = reflectors.mT
    # XLA's ormqr writes to the reflectors while it works, so each call needs an array of its own.
    flipped = reflectors[::-1], factors[::-1]
    rolled = jnp.roll(reflectors, 1, 0), jnp.roll(factors, 1, 0)
    wide = adjoint(tall)
    diagonal = tall[..., 0] + 8
    return {
        "potrf": linalg.cholesky(hermitian, symmetrize_input=False),
        "getrf": linalg.lu(wide),
        "geqrf": (reflectors, factors),
        "orgqr": linalg.householder_product(reflectors, factors),
        "ormqr": linalg.ormqr(*flipped, tall, transpose=True),
        "ormqr from the right": linalg.ormqr(*rolled, wide, left=False),
        "geqp3": linalg.qr(tall, pivoting=True),
        "gesdd": [svd(tall), svd(wide, full_matrices=False)],
        "singular values": linalg.svd(tall, compute_uv=False),
        "gesvd": svd(tall, algorithm=linalg.SvdAlgorithm.QR),
        "syevd": linalg.eigh(hermitian, lower=False, symmetrize_input=False),
        "geev": [linalg.eig(square), linalg.eig(square, compute_left_eigenvectors=False)],
        "gees": [
            jnp.tril(t * t.mT),
            jnp.diagonal(t, 0, 1, 2),
            jnp.tril(t, -2),
            q @ t @ adjoint(q),
            adjoint(q) @ q,
        ],
        "gehrd": linalg.hessenberg(square),
        "sytrd": linalg.tridiagonal(hermitian),
        "trsm": [
            linalg.triangular_solve(hermitian, wide, left_side=True, lower=True),
            linalg.triangular_solve(hermitian, tall, transpose_a=True, conjugate_a=True),
        ],
        "gtsv": linalg.tridiagonal_solve(tall[..., 1], diagonal, tall[..., 2], tall),
    }


def matrices(batch, dtype):
    return (
        random(batch, 4, 4, dtype=dtype),
        positive(batch, 4, 4, dtype=dtype),
        random(batch, 6, 4, dtype=dtype),
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_routine_agrees_with_cpu(dtype):
    arguments = matrices(3, dtype)
    ours = pliant.jit(every_routine, shapes="b, _, _")
    assert_close(ours(*arguments), jax.jit(every_routine)(*arguments))


def test_one_program_serves_every_size_of_matrix():
    def f(a, b):
        return jnp.linalg.solve(a, b), jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(b)

    program = pliant.jit(f, shapes=("n, n", "n, k")).compile(np.eye(2), np.eye(2))
    for n, k in [(1, 1), (5, 2), (3, 7), (70, 40)]:
        a, b = positive(n, n, dtype="float64"), random(n, k, dtype="float64")
        want = np.linalg.solve(a, b), np.linalg.eigvalsh(a), np.linalg.svdvals(b)
        assert_close(program(a, b), want)


def test_a_matrix_that_fails_gives_nans_and_spares_its_batch():
    def f(a):
        return (
            linalg.cholesky(jnp.nan_to_num(a, nan=1e6, posinf=1e6)),
            linalg.svd(a, compute_uv=False),
            linalg.eigh(a)[1],
            jnp.linalg.eigvals(a),
            linalg.schur(a)[0],
        )

    a = positive(3, 30, 30, dtype="float32")
    a[0, 4, 2], a[2, 5, 1] = np.nan, np.inf
    for result in pliant.jit(f)(a):
        result = np.asarray(result)
        assert np.isfinite(result[1]).all()
        assert np.isnan(result[::2, -1]).all()


def test_empty_batches_and_matrices():
    def f(a):
        return linalg.lu(a), linalg.eigh(a), linalg.cholesky(a), jnp.linalg.qr(a)

    for shape in [(0, 3, 3), (2, 0, 0)]:
        a = np.zeros(shape, np.float32)
        assert_close(pliant.jit(f)(a), jax.jit(f)(a))


def module(op, *types):
    names = [f"%a{i}" for i in range(len(types) - 1)]
    parameters = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=False))
    return f"""func.func @main({parameters}) -> {types[-1]} {{
      %r = {op.replace("OPERANDS", ", ".join(names))} : ({", ".join(types[:-1])}) -> {types[-1]}
      return %r : {types[-1]}
    }}"""


@pytest.mark.parametrize("lower", [True, False])
def test_stablehlos_cholesky(lower):
    type = "tensor<?x?x?xcomplex<f32>>"
    op = f"stablehlo.cholesky OPERANDS, lower = {str(lower).lower()}"
    a = positive(2, 5, 5, dtype="complex64")
    want = np.linalg.cholesky(a, upper=not lower)
    want[1] = np.nan
    a[1] *= -1
    unread = np.triu(a, 1) if lower else np.tril(a, -1)
    assert_close(pliant.compile(module(op, type, type))(a + unread), want)


@pytest.mark.parametrize("transpose", ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])
@pytest.mark.parametrize(("left", "lower"), [(True, True), (False, True), (True, False)])
def test_stablehlos_triangular_solve(left, lower, transpose):
    type = "tensor<?x?x?xcomplex<f64>>"
    flags = f"left_side = {left}, lower = {lower}, unit_diagonal = False".lower()
    op = f"""\"stablehlo.triangular_solve"(OPERANDS)
             <{{{flags}, transpose_a = #stablehlo<transpose {transpose}>}}>"""
    a = positive(2, 4, 4, dtype="complex128")
    b = random(2, *((4, 3) if left else (3, 4)), dtype="complex128")
    x = np.asarray(pliant.compile(module(op, type, type, type))(a, b))
    a = np.tril(a) if lower else np.triu(a)
    a = {"NO_TRANSPOSE": a, "TRANSPOSE": a.mT, "ADJOINT": adjoint(a)}[transpose]
    assert_close(a @ x if left else x @ a, b)


def test_a_triangular_solve_in_half_precision():
    def f(a, b):
        return linalg.triangular_solve(a, b, left_side=True, unit_diagonal=True)

    a, b = random(3, 3, dtype="float16"), random(3, 2, dtype="float16")
    want = np.linalg.solve(np.triu(a, 1) + np.eye(3), np.float64(b)).astype(np.float16)
    assert_close(pliant.jit(f)(a, b), want, roundings=1)


def test_a_call_with_wrong_types_is_refused():
    op = "stablehlo.custom_call @lapack_sorgqr_ffi(OPERANDS)"
    program = pliant.compile(module(op, "tensor<?x?xf32>", "tensor<?xf32>", "tensor<3x2xf32>"))
    with pytest.raises(ValueError, match=r"`lapack_sorgqr_ffi` at .*:2: 3 reflectors cannot make"):
        program(normal(3, 2), normal(3))
    with pytest.raises(ValueError, match=r"result 0 must be f32\[4, 2\], but is f32\[3, 2\]"):
        program(normal(4, 2), normal(2))


def test_the_command_runs_text_and_saved_programs(tmp_path):
    def f(a):
        spectrum = jnp.abs(jnp.fft.rfft2(a)).sum()
        return jnp.linalg.inv(a) + jnp.linalg.svdvals(a) + jnp.linalg.eigvalsh(a) + spectrum / 1e3

    def run(source, **environment):
        paths = [tmp_path / source, tmp_path / "a.npy", "-o", tmp_path / "y.npy"]
        return command("run", *paths, **environment)

    a = positive(6, 6, dtype="float64")
    np.save(tmp_path / "a.npy", a)
    (tmp_path / "f.mlir").write_text(jax.jit(f).lower(a).as_text())
    pliant.jit(f, shapes="n, n").compile(a).save(tmp_path / "f.pliant")
    want = jax.jit(f)(a)
    for source in ("f.mlir", "f.pliant"):
        assert run(source).stderr == ""
        assert_close(np.load(tmp_path / "y.npy"), want)
    assert "cannot load LAPACK" in run("f.pliant", PLIANT_LAPACK="no-such-library.so").stderr


def transforms(fft, irfft, x):
    spectrum = fft.fft(x)
    # The spectrum of no real signal: an IRFFT must ignore what breaks the symmetry.
    half = (spectrum * (1 + 2j))[..., : x.shape[-1] // 2 + 1]
    return spectrum, fft.ifft(spectrum), fft.rfft(x), irfft(half, x.shape[-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_batches_of_small_matrices(dtype):
    def solves(a, b):
        return [
            linalg.triangular_solve(
                a, b if left else b.mT, left_side=left, lower=lower, transpose_a=t, unit_diagonal=u
            )
            for left, lower, t, u in itertools.product([False, True], repeat=4)
        ]

    def f(square, definite, b):
        halves = [linalg.eigh(square, lower=x, symmetrize_input=False)[1] for x in (False, True)]
        dominant = definite / definite.shape[-1] / 3 + square / 50
        return linalg.cholesky(definite), linalg.lu(square), halves, solves(dominant, b)

    ours = pliant.jit(f, shapes=("b, n, n", "b, n, n", "b, n, 3"))
    for count, n in (4, 1), (13, 3), (700, 6), (9, 12), (8, 24), (70, 25):
        square = random(count, n, n, dtype=dtype)
        args = square, positive(count, n, n, dtype=dtype), random(count, n, 3, dtype=dtype)
        assert_close(ours(*args), jax.jit(f)(*args))


def test_a_bad_matrix_leaves_the_others_of_a_small_batch_alone():
    def f(a):
        return jnp.linalg.cholesky(a), jnp.linalg.eigvalsh(a), jnp.linalg.slogdet(a)

    a = positive(11, 3, 3, dtype="float64")
    ours = pliant.jit(f, "b, 3, 3")
    clean = ours(a)
    a[1], a[4], a[7, 2, 2], a[9, 1, 1] = -a[1], 0, np.nan, np.inf
    factors, values, (signs, logarithms) = got = ours(a)
    good = np.array([0, 2, 3, 5, 6, 8, 10])
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x[good], y[good]), got, clean)
    assert np.isnan(factors[np.array([1, 4, 7]), 0, 0]).all()
    assert np.isnan(values[np.array([7, 9])]).all()
    assert (values[4].tolist(), signs[4], logarithms[4], signs[1]) == ([0, 0, 0], 0, -np.inf, -1)


@pytest.mark.parametrize("scale", [1e-280, 1, 1e300])
def test_small_eigenvalues_of_any_magnitude_and_multiplicity(scale):
    rotations = np.linalg.qr(random(8, 4, 4, dtype="float64"))[0]
    values = np.array([[-3, 0, 0, 2], [1, 1, 1, 1], [-1, -1, 1, 1], [1e-9, 1e-6, 1e-3, 1]] * 2)
    a = rotations * values[:, None] @ adjoint(rotations) * scale
    assert_close(pliant.jit(jnp.linalg.eigvalsh)(a), values * scale)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reflectors_applied_to_one_vector(dtype):
    def f(reflectors, factors, b):
        return [linalg.ormqr(reflectors.mT, factors, b, transpose=t) for t in (False, True)]

    ours = pliant.jit(f, ("2, 5, n", None, "2, n, 1"))
    for n in 5, 13, 1000:
        args = *np.linalg.qr(random(2, n, 5, dtype=dtype), "raw"), random(2, n, 1, dtype=dtype)
        assert_close(ours(*args), jax.jit(f)(*args))


def test_threads_that_share_a_batch_have_workspaces_of_their_own():
    a = random(600, 9, 5, dtype="float64")
    u, values, vh = pliant.jit(lambda a: jnp.linalg.svd(a, full_matrices=False))(a)
    assert_close(u * values[:, None] @ vh, a)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_fft_program_serves_every_length(dtype):
    def irfft(x, n):  # That of jax.numpy takes no symbol for `n`.
        return lax.fft(x, "IRFFT", (n,))

    f = pliant.jit(lambda x: transforms(jnp.fft, irfft, x), shapes="b, n")
    program = f.compile(np.zeros((1, 2), dtype))
    lengths = [
        *range(1, 34),
        49,
        61,
        67,
        105,
        121,
        256,
        2 * 59,
        1000,
        1001,
        17 * 19,
        4099,
        2 * 4099,
        30_000,
    ]
    for n in lengths:
        x = random(n % 11 + 1, n, dtype=dtype)
        got = program(x)
        want = transforms(np.fft, np.fft.irfft, x.astype(np.float64))
        assert_close(got, tuple(w.astype(g.dtype) for w, g in zip(want, got, strict=True)), 10)


def test_stablehlos_fft_over_several_axes():
    def f(x):
        spectrum = lax.fft(x, "RFFT", (3, 11, 6))
        back = lax.fft(spectrum * 1j, "IRFFT", (11, 7))
        return spectrum, back, lax.fft(spectrum, "FFT", (11, 4)), lax.fft(spectrum, "IFFT", (4,))

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, 11, 6"), np.float32)
    x = normal(2, 3, 11, 6)
    assert_close(pliant.compile(jax.export.export(jax.jit(f))(spec))(x), jax.jit(f)(x), 10)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_the_vectors_of_an_empty_selection_are_the_identity(dtype):
    vectors = pliant.jit(lambda x: jnp.linalg.svd(x[x[:, 0].real > 9])[2])
    np.testing.assert_array_equal(vectors(np.ones((2, 3), dtype)), np.eye(3))
