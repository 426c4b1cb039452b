#!/usr/bin/env bash
# Installs a wheel or a clone into a new environment outside the checkout, and uses it as a user does.
# usage: check_install.sh python requirement
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export PLIANT_CACHE_DIR=$folder/cache

"$1" -m venv env
env/bin/pip install --quiet "$2"
ls env/lib/python*/site-packages/pliant/{py.typed,_native.pyi}

awk '/^```$/ && on {exit} on; /^```python$/ {on = 1}' "$root/README.md" > readme.py
test "$(env/bin/python readme.py)" = 1

JAX_PLATFORMS=pliant env/bin/python -c '
import jax, numpy as np
assert (jax.numpy.ones(3) + 1).device in jax.devices("pliant")
like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
open("model.mlir", "w").write(jax.export.export(jax.jit(jax.numpy.cumsum))(like).mlir_module())
np.savez_compressed("x.npz", np.ones(4, np.float32))'
env/bin/pliant compile model.mlir -o model.pliant --target x86-64,aarch64
env/bin/pliant run model.pliant x.npz -o y.npy
env/bin/python -c 'import numpy as np; assert np.load("y.npy").tolist() == [1, 2, 3, 4]'

# XLA calls Pliant's FFI handler, and Pliant calls one of jaxlib's. Both must work with the JAX that
# pip chose, which is the newest for this Python, and then from the same build with the oldest.
cat > handlers.py <<'END'
import jax, numpy as np, pliant
x = np.ones(4, np.float32)
assert jax.jit(pliant.jit(lambda x: x + 1))(x).tolist() == [2] * 4
def solve(x):
    return jax.lax.linalg.tridiagonal_solve(0 * x, 2 * x, 0 * x, x[:, None], perturb_singular=True)
assert pliant.jit(solve)(x).tolist() == [[0.5]] * 4
END
env/bin/python handlers.py
oldest=$(env/bin/python -c 'from pliant._jax.compatibility import OLDEST; print(OLDEST)')
env/bin/pip install --quiet "jax==$oldest" "jaxlib==$oldest"
env/bin/python handlers.py
