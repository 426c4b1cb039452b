"""A call of each public function of JAX's libraries, as an expression in `f` and these names.

a, b: [n, m]   p, r: [n, m] within (0, 1)   v, w: [n]   u: [m]   t: [n, m, 2]   c: complex [n, m]
q: [n, n], positive definite   i, j: integers [n] below 5   n, m: the sizes   key: a random key
"""

import importlib
import inspect

import jax.scipy.stats

MODULES = [
    *("numpy", "numpy.linalg", "numpy.fft", "lax", "lax.linalg", "nn", "random"),
    *("scipy.special", "scipy.linalg", "scipy.signal", "scipy.fft", "scipy.ndimage"),
    *(
        "scipy.integrate",
        "scipy.cluster.vq",
        "scipy.sparse.linalg",
        "scipy.optimize",
        "scipy.stats",
    ),
    *(
        f"scipy.stats.{name}"
        for name, value in vars(jax.scipy.stats).items()
        if inspect.ismodule(value)
    ),
]

# The first of these that `jax.jit` takes is the call of a function that is not in `SPELT_OUT`.
PLAIN = ["f(a)", "f(q)", "f(v)", "f(a, b)", "f(v, w)", "f(q, q)", "f(i)", "f(i, j)", "f(v, w, v)"]
PLAIN_IN_DOMAIN = ["f(p)", "f(p, r)", "f(p, r, p)", "f(p, r, p, r)", *PLAIN]
PLAIN_SAMPLING = [f"f(key{', p' * count}, shape=(n, m))" for count in range(4)]

SPELT_OUT = {
    "numpy": {
        "f(jnp.cumsum, 0, a)": "apply_along_axis",
        "f(jnp.sum, a, [0])": "apply_over_axes",
        "f(n)": "arange bartlett blackman hamming hanning eye identity tri diag_indices "
        "tril_indices triu_indices",
        "f((n, m))": "zeros ones indices",
        "f((n, m)).shape": "empty",
        "f(a).shape": "empty_like",
        "f((n, m), 2.0)": "full",
        "f(v, 2)": "argpartition partition array_split tile repeat",
        "f(a > 0)": "argwhere flatnonzero nonzero where",
        "f(i)": "bincount unique unique_all unique_counts unique_inverse unique_values trim_zeros",
        "f(i, j)": "intersect1d setdiff1d setxor1d union1d isin",
        "f(a, int)": "astype",
        "f((n, 1), (m,))": "broadcast_shapes",
        "f(u, (n, m))": "broadcast_to",
        "f(i, [v, w], mode='clip')": "choose",
        "f(v > 0, w)": "compress extract",
        "f(a[:, :3], b[:, :3])": "cross",
        "f(v, 1)": "delete",
        "f(t, 2)": "dsplit",
        "f(a, [2])": "hsplit vsplit split",
        "f('ij,kj->ik', a, b)": "einsum",
        "f(a, 1)": "expand_dims rollaxis roll",
        "f(a, 0, inplace=False)": "fill_diagonal",
        "f(lambda x, y: x + 2 * y, (n, m))": "fromfunction",
        "f(jnp.add, 2, 1).reduce(a)": "frompyfunc",
        "f(v, 1, 5.0)": "insert",
        "f(n, 3.0)": "kaiser",
        "f(n, jnp.triu)": "mask_indices",
        "f(a, 0, 1)": "moveaxis swapaxes",
        "f(a, 2)": "pad",
        "f(a, (1, 0))": "permute_dims",
        "f(v, v > 0, w, inplace=False)": "place",
        "f(v, w, 2)": "polyfit",
        "f((v, w))": "lexsort",
        "f(v, i[:1], 1.0, inplace=False)": "put",
        "f(a, i[:, None], 1.0, 1, inplace=False)": "put_along_axis",
        "f((i, j), (n, m), mode='clip')": "ravel_multi_index",
        "f(i, (n, m))": "unravel_index",
        "f(a, (m, n))": "reshape",
        "f(v, (m, 3))": "resize",
        "abs(f(v, strip_zeros=False)).sum()": "roots",
        "f(i.astype('uint8'))": "unpackbits",
        "f(jnp.dot, signature='(k),(k)->()')(a, b)": "vectorize",
        "f(0, 1, n)": "linspace logspace",
        "f(1, 9, n)": "geomspace",
        "f(a, 0.3)": "quantile nanquantile percentile nanpercentile",
        "f(a, b.T)": "dot matmul",
        "f(a, b, 2)": "tensordot",
        "f(v, u)": "convolve correlate outer kron meshgrid append polyadd polysub polymul",
        "f([a, b])": "concatenate concat stack hstack vstack dstack column_stack block",
        "f(a, i, 0)": "take",
        "f(a, i[:, None], 1)": "take_along_axis",
        "f(jnp.sort(v), u)": "searchsorted",
        "f(u, jnp.sort(v))": "digitize",
        "f(u, jnp.sort(v), w)": "interp",
        "f(a, -0.5, 0.5)": "clip",
        "f([v > 1, v < 0], [v, w])": "select",
        "f(v, [v > 1, v < 0], [jnp.sin, jnp.cos])": "piecewise",
        "f(t[:, 0], 3)": "histogramdd",
        "f(a[:, None], 1)": "squeeze",
        "f(v)": "poly polyder polyint vander",
        "f(v + 9, u[:2] + 9)": "polydiv",
    },
    "numpy.linalg": {
        "f(q)": "cholesky cond det eigh eigvalsh inv slogdet",
        "jnp.sort(abs(f(q)[0]))": "eig",
        "jnp.sort(abs(f(q)))": "eigvals",
        "f(a[:, :3], b[:, :3])": "cross",
        "f(q, 3)": "matrix_power",
        "f([a, b.T, a])": "multi_dot",
        "f(q, 1)": "tensorinv",
        "f(q, v)": "tensorsolve solve lstsq",
    },
    "numpy.fft": {"f(n)": "fftfreq rfftfreq", "f(c)": "irfft irfft2 irfftn hfft"},
    "lax": {
        "f(a, 2)": "approx_max_k approx_min_k top_k integer_pow",
        "f(a, 0, 'int32')": "argmax argmin",
        "jax.vmap(lambda x: f(x, 'rows'), axis_name='rows')(a)": "all_gather pmax pmean pmin psum",
        "jax.vmap(lambda x: x * f('rows'), axis_name='rows')(a)": "axis_index axis_size",
        "jax.vmap(lambda x: f(x, 'rows', 0), axis_name='rows')(q)": "pswapaxes",
        "jax.vmap(lambda x: f(x, 'rows', 0, 1), axis_name='rows')(q[..., None] * u)": "all_to_all",
        "jax.vmap(lambda x: f(x, 'rows'), axis_name='rows')(q)": "psum_scatter",
        "jax.vmap(lambda x: f(x, 'rows', [(0, 1), (1, 0)]), 2, axis_name='rows')(t)": "ppermute",
        "jax.vmap(lambda x: f(x, 'rows', [1, 0]), 2, axis_name='rows')(t)": "pshuffle",
        "f(jnp.add, a)": "associative_scan",
        "f(a, 'int32')": "bitcast_convert_type convert_element_type",
        "f(v, (m,))": "broadcast",
        "f(v, (n, m), (0,))": "broadcast_in_dim",
        "f((n, 1), (m,))": "broadcast_shapes",
        "f(a, 3)": "broadcast_to_rank",
        "f('int32', (n, m), 1)": "broadcasted_iota",
        "f(t, 0, 2)": "collapse",
        "f(lambda x: 2 * x, 'test.double')(a)": "composite",
        "f([a, b], 0)": "concatenate stack",
        "f((n, m))": "shape_as_value",
        "f(v.sum() > 0, jnp.sin, jnp.cos, a)": "cond",
        "f(a[:, None], jnp.ones((2, 1, 3)), (2,), 'SAME')": "conv conv_general_dilated",
        "f(a[:, None], jnp.ones((2, 3, m)), (1,), 'SAME', (3,))": "conv_general_dilated_local",
        "f(a[:, None], (3,), (2,), 'SAME')": "conv_general_dilated_patches",
        "f(t, jnp.ones((3, 2, 4)), (2,), 'SAME')": "conv_transpose",
        "f(a[:, None], jnp.ones((2, 1, 3)), (1,), [(1, 2)], (2,), (1,))": (
            "conv_with_general_padding"
        ),
        "f(lambda x: q @ x, v, lambda _, y: jnp.linalg.solve(q, y))": "custom_linear_solve",
        "f(lambda x: x - v, w, lambda g, x: x - g(x), lambda _, y: y)": "custom_root",
        "f(a, b, (((0,), (0,)), ((), ())))": "dot_general",
        "f(a, i.sum())": "dynamic_index_in_dim",
        "f(a, (i.sum(), 1), (2, m - 1))": "dynamic_slice",
        "f(a, i.sum(), 2)": "dynamic_slice_in_dim",
        "f(a, u, i.sum(), 0)": "dynamic_update_index_in_dim",
        "f(a, b[:2, 1:], (i.sum(), 1))": "dynamic_update_slice",
        "f(a, b[:2], i.sum(), 0)": "dynamic_update_slice_in_dim",
        "f((n, m), 'float32').shape": "empty",
        "f(a, (1,))": "expand_dims rev reduce_max reduce_min reduce_prod reduce_sum",
        "f(a > 0, (1,))": "reduce_and reduce_or reduce_xor",
        "f(c, 'FFT', (m,))": "fft",
        "f(0, n, lambda k, x: x / 2 + k, u)": "fori_loop",
        "f((n, m), 2.0)": "full",
        "f(a, 2.0)": "full_like",
        "f(a, i[:, None], lax.GatherDimensionNumbers((1,), (0,), (0,)), (1, m))": "gather",
        "f(c)": "imag real conj",
        "f(a, 1)": "index_in_dim",
        "f(a, (i,), (0,))": "index_take",
        "f('int32', n)": "iota",
        "f(jnp.cumsum, a)": "map",
        "f(a, 0.0, [(1, -1, 1), (0, 2, 0)])": "pad",
        "f(a, cpu=jnp.sin, default=jnp.cos)": "platform_dependent",
        "f(a, jnp.stack([b.T, -b.T]), jnp.array([1, n - 1]))": "ragged_dot",
        "f(a, jnp.stack([b.T, -b.T]), jnp.array([1, n - 1]), "
        "lax.RaggedDotDimensionNumbers((((1,), (1,)), ((), ())), (0,), (0,)))": (
            "ragged_dot_general"
        ),
        "f(a, 0.0, lambda x, y: x + y, (0,))": "reduce",
        "f(a, 5, 7)": "reduce_precision",
        "f(a, 0.0, lax.add, (2, 3), (2, 1), 'SAME')": "reduce_window",
        "f(a, (m, n))": "reshape",
        "f(jnp.arange(4, dtype='uint32'), (n, m))": "rng_bit_generator",
        "f(0.0, 1.0, (n, m)).shape": "rng_uniform",
        "f(lambda s, x: (s + x, s), u, a)": "scan",
        "f(a, jnp.arange(n)[::-1, None], b, lax.ScatterDimensionNumbers((1,), (0,), (0,)))": (
            "scatter scatter_add scatter_max scatter_min scatter_mul scatter_sub"
        ),
        "f(v, i[:, None], jnp.sin, lax.ScatterDimensionNumbers((), (0,), (0,)), "
        "update_shape=(n,))": "scatter_apply",
        "f(a > 0, a, b)": "select select_n",
        "f(a, (1, 0), (n, m - 1), (2, 1))": "slice",
        "f(a, 1, n - 1)": "slice_in_dim",
        "f(a, (2, n - 2))": "split",
        "f(a[None], (0,))": "squeeze",
        "f(i.sum(), [jnp.sin, jnp.cos], a)": "switch",
        "f(a, (2, 3))": "tile",
        "f(a, (1, 0))": "transpose",
        "f(lambda x: abs(x).sum() > 1, lambda x: x / 2, a)": "while_loop",
        "f(p, r)": "igamma igammac igamma_grad_a random_gamma_grad pow",
        "f(p, r, p)": "betainc",
        "f(p + 1, r)": "zeta",
        "f(jnp.ones_like(p), p)": "polygamma",
    },
    "lax.linalg": {
        "f(q)": "cholesky eigh tridiagonal hessenberg qdwh",
        "jnp.sort(abs(f(q)[0]))": "eig",
        "f(jnp.linalg.cholesky(q).T, v)": "cholesky_update",
        "f(q / 9, v)": "householder_product",
        "f(i % n, n)": "lu_pivots_to_permutation",
        "f(q / 9, v, a)": "ormqr",
        "f(q, a, left_side=True)": "triangular_solve",
        "f(v.at[0].set(0), abs(v) + 9, w.at[-1].set(0), a)": "tridiagonal_solve",
    },
    "nn": {
        "f(jnp.concatenate([a, b], 1))": "glu",
        "f(i, m)": "one_hot",
        "f(t, t, t)": "dot_product_attention",
        "f(a, b, (((1,), (1,)), ((), ())))": "scaled_dot_general",
    },
    "random": {
        "f(key, 3, shape=(n,))": "ball",
        "f(key, 9.0, p)": "binomial multinomial",
        "f(key, a)": "categorical permutation",
        "f(key, v, (m,)), f(key, v, (2,), replace=False)": "choice",
        "f(key, p)": "dirichlet",
        "f(key, 0.0, 1.0, (n, m))": "double_sided_maxwell",
        "jax.random.key_data(f(key, n))": "fold_in split",
        "f(key, 2.0, (n, m))": "generalized_normal",
        "f(key, v, q)": "multivariate_normal",
        "f(key, n)": "orthogonal",
        "f(key, (n,), 0, m)": "randint",
        "f(key, -p, p, p + r)": "triangular",
        "f(key, -p, r)": "truncated_normal",
        "f(key, 1.0, 2.0, (n, m))": "weibull_min",
        "jax.random.key_data(f(n))": "PRNGKey key",
        "f(jax.random.split(key, n))": "key_data",
        "jax.random.key_data(f(jnp.stack([i, j], 1).astype('uint32')))": "wrap_key_data",
        "jax.random.key_data(f(jax.random.split(key, n)))": "clone",
    },
    "scipy.special": {
        "f(n)": "bernoulli",
        "f(p + 1, v=2, n_iter=12)": "bessel_jn",
        "f(p + 2, 2)": "multigammaln",
        "f(i + 1, i, v, w, n_max=5)": "sph_harm_y",
        "f(i, abs(v) + 0.1)": "polygamma expn",
        "f(p + 1, r)": "zeta",
    },
    "scipy.linalg": {
        "f(q)": "cho_factor cholesky det eigh inv sqrtm hessenberg polar",
        "f(q / 9)": "expm",
        "f(q / 9, q / 7)": "expm_frechet",
        "f((jnp.linalg.cholesky(q), True), a)": "cho_solve",
        "f(v, m)": "convolution_matrix",
        "f(n)": "dft helmert hilbert pascal",
        "f(n).shape": "invhilbert invpascal",
        "f(v, w[1:], eigvals_only=True)": "eigh_tridiagonal",
        "f(q, jnp.sin)": "funm",
        "f(v, w[1:])": "leslie",
        "f(jax.scipy.linalg.lu_factor(q), a)": "lu_solve",
        "f(q, a)": "solve solve_triangular",
        "f(q, q, q, method='eigen')": "solve_sylvester",
        "f(v)": "toeplitz circulant hankel",
    },
    "scipy.signal": {
        "f(v, u[:3])": "convolve correlate fftconvolve",
        "f(a, b[:2, :2])": "convolve2d correlate2d",
        "f(v, nperseg=4)": "stft welch",
        "f(v, w, nperseg=4)": "csd",
        "f(c[:3], nperseg=4)": "istft",
    },
    "scipy.ndimage": {"f(a, [v, w], 1)": "map_coordinates"},
    "scipy.cluster.vq": {"f(a, b)": "vq"},
    "scipy.sparse.linalg": {"f(q, v)[0]": "cg bicgstab gmres"},
    "scipy.optimize": {"f(lambda x: ((x - v) ** 2).sum(), w, method='BFGS').x": "minimize"},
    "scipy.stats.dirichlet": {"f(jax.nn.softmax(v), abs(w) + 1)": "pdf logpdf"},
    "scipy.stats.multinomial": {"f(i, i.sum(), jax.nn.softmax(v))": "pmf logpmf"},
    "scipy.stats.multivariate_normal": {"f(v, w, q)": "pdf logpdf"},
}

# These have no array or size to compute with, or need several devices or another platform.
LEFT_OUT = {
    "numpy": "array_repr array_str can_cast einsum_path from_dlpack frombuffer fromfile fromiter "
    "fromstring get_printoptions isdtype issubdtype iterable load printoptions promote_types "
    "result_type save savez set_printoptions",
    "lax": "ConvGeneralDilatedDimensionNumbers DotDimensionNumbers PrecisionLike "
    "after_all conv_dimension_numbers conv_general_permutations create_token dce_sink "
    "conv_general_shape_tuple conv_shape_tuple conv_transpose_shape_tuple dtype padtype_to_pads "
    "pbroadcast pcast precv psend ragged_all_to_all reduce_window_shape_tuple "
    "with_sharding_constraint",
    "nn": "get_scaled_dot_general_config scaled_matmul",
    "random": "key_dtype key_impl",
    "scipy.linalg": "hadamard",  # Its size must be a power of two.
}


def functions():
    """Gives the name of each function, the function, and the calls to choose from."""
    for module_name in MODULES:
        module = importlib.import_module(f"jax.{module_name}")
        spelt = SPELT_OUT.get(module_name, {})
        calls = {name: [call] for call, names in spelt.items() for name in names.split()}
        plain = PLAIN_SAMPLING if module_name == "random" else PLAIN
        plain = PLAIN_IN_DOMAIN if module_name.startswith(("scipy.sp", "scipy.stats.")) else plain
        for name, value in sorted(vars(module).items()):
            is_function = callable(value) and not inspect.isclass(value) and name[0] != "_"
            if is_function and name not in LEFT_OUT.get(module_name, "").split():
                yield f"{module_name}.{name}", value, calls.get(name, plain)
