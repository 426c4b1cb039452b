"""The ways in which people use sizes in Python, as a grammar for `random_sizes.py`.

Each kind of phrase has weighted groups of templates, with ` ; ` or a new line between them. In a
template, `$int` stands for any phrase of the kind `int`. A kind's first group leads to no phrase of
its own kind, so a function ends, and its first template is the simplest, so a function shrinks.

The arguments are `x[n]` and `y[m, 2]`. What needs a size as a number has little weight, because one
pin hides every other fault in a function.
"""

import textwrap


def groups(*pairs):
    return [
        (weight, [part.strip() for part in text.strip().replace("\n", " ; ").split(" ; ")])
        for weight, text in pairs
    ]


def blocks(weight, *texts):
    return weight, [textwrap.dedent(text).strip() for text in texts]


WORDS = {
    "digit": "3 ; 0 ; 1 ; 2 ; 2 ; 4 ; 5 ; 7",
    "step": "2 ; 1 ; 2 ; 3",
    "power": "2 ; 2 ; 3 ; 4 ; 5 ; 12 ; 23 ; 40",
    "integer": "2 ; 1 ; 3 ; -1 ; -3 ; 6 ; 10 ; 100 ; 255 ; 1000 ; 2**30 ; 2**31 ; 2**62 ; 10**20",
    "fraction": "0.5 ; 0.1 ; 0.8 ; 1.0 ; 2.0 ; -0.5 ; 2.5 ; 3.0 ; 0.0 ; 1e-6 ; 1e20 ; math.pi",
    "np_int": "np.int32 ; np.int8 ; np.int16 ; np.int64 ; np.uint8 ; np.uint32 ; np.uint64",
    "np_float": "np.float32 ; np.float16 ; np.float64",
    "dtype": """
        jnp.float32 ; jnp.bfloat16 ; jnp.float16 ; jnp.int8 ; jnp.uint8 ; jnp.int32 ; jnp.uint32
        jnp.bool_ ; float ; int""",
    "class": """
        int ; float ; bool ; (int, float) ; np.integer ; np.floating ; np.generic ; np.ndarray
        numbers.Integral ; numbers.Real ; numbers.Number ; jax.Array ; typing.SupportsIndex""",
    "error": """
        Exception ; Exception ; (TypeError, ValueError) ; TypeError ; ArithmeticError
        (IndexError, KeyError, ValueError)""",
    "size": "n ; n ; n ; m ; m ; y.size",
    "shape": "x.shape ; y.shape ; (n, m) ; x[1:].shape ; (3,) ; (3, 2)",
    "typed": "x ; y ; x[1:] ; y[:, 0] ; jnp.zeros(3, x.dtype) ; jnp.zeros(m, x.dtype)",
}

GRAMMAR = {kind: groups((1, text)) for kind, text in WORDS.items()}

# These stay within a few times the sizes, so they can be lengths and counts.
GRAMMAR["length"] = groups(
    (8, "$size"),
    (2, "$digit"),
    (
        8,
        """
        $length + $digit ; $length - $digit ; $length - $size ; $length // $step ; 2 * $length
        $length % $digit ; -(-$length // $step) ; min($length, $length) ; max($length, $length)
        abs($length - $digit) ; math.ceil($length / $step) ; $vector.shape[0]
        len($vector) ; round($length / 2) ; math.floor(0.7 * $length)""",
    ),
    (0.5, "int(0.8 * $length) ; np.minimum($length, 4)"),
)

GRAMMAR["int"] = groups(
    (12, "$size"),
    (2, "$integer"),
    (3, "$length"),
    (
        14,
        """
        $int + $int ; $int - $int ; $int * $int ; $int * $integer ; -$int ; +$int ; abs($int)
        $int ** $power ; $size ** $power ; $size * ($size ** 2 - 1) ; math.prod($shape)
        $int // $divisor ; $int % $divisor ; $integer // $divisor ; divmod($int, $divisor)[0]
        divmod($integer, $divisor)[1] ; $int << $power ; $int >> $digit ; ~$int ; round($int)
        min($int, $int) ; max($int, $int) ; sum($shape) ; math.floor($int / $divisor)
        math.ceil($int / $divisor) ; round($int / $divisor) ; round($fraction * $int)
        math.comb($size, $digit) ; round($int, -1)""",
    ),
    (3, "$bool + $bool ; $bool * $int ; $int - $bool ; $int if $bool else $int ; $int or $int"),
    (
        4,
        """
        np.prod($shape) ; np.sum($shape) ; np.max($shape) ; np.maximum($int, $int) ; np.abs($int)
        np.minimum($int, $integer) ; np.clip($int, 2, 5) ; np.square($int) ; np.sign($int)
        np.power($int, $power) ; np.mod($int, $divisor) ; np.floor_divide($int, $divisor)
        $np_int($digit) * $int ; $int + $np_int($digit) ; $int // $np_int($digit)
        $np_int($digit) - $int ; $int ** $np_int($step) ; np.array($digit) * $int""",
    ),
    (
        1,
        """
        sorted([$int, $int, $int])[1] ; max($shape) ; [$int, $int][$bool] ; $shape.count($int)
        $shape.index($int) ; copy.deepcopy($int) ; $int.real ; $int.numerator""",
    ),
    (
        2.5,
        """
        int($float) ; round($float) ; math.floor($float) ; math.trunc($float) ; math.ceil($float)
        $int & $integer ; $int | $int ; $int ^ $digit ; 1 << $length % 70 ; 2 ** ($length % 70)
        $int >> $length ; pow($int, 2, 7) ; int($int).bit_length() ; math.gcd($int, $int)
        math.isqrt($int) ; math.perm($int, 2) ; $np_int($int) ; np.asarray($int)
        np.array($shape).prod() ; np.arange($length).sum() ; np.where($bool, $int, $int)
        np.cumsum($shape)[-1] ; {3: 10, 4: 20}.get($int, $int) ; {$int: 1, $int: 2}[$int]
        len({$int, $int, 3}) ; len([0] * $length) ; len($length * 'ab') ; (4, 5, 6, 7)[$length]
        sum(range($length)) ; len(range(1, $length, $step)) ; hash($int) % 100
        pickle.loads(pickle.dumps($int)) ; len($text) ; zlib.crc32($text.encode()) % 1000""",
    ),
)

GRAMMAR["divisor"] = groups((3, "$step ; $size"), (3, "$size - $digit ; n - m"), (1, "$int"))

GRAMMAR["float"] = groups(
    (6, "$size / 2 ; 1 / $size ; $size ** -0.5 ; $fraction * $size"),
    (1, "$fraction"),
    (
        10,
        """
        $int / $divisor ; $int * $fraction ; $int ** $fraction ; $int ** -$step ; $int + $float
        $float - $int ; $float * $float ; $float / $divisor ; $int / $float ; $float ** $step
        $float ** $fraction ; $fraction ** $length ; -$float ; abs($float) ; $float * $bool""",
    ),
    (
        4,
        """
        np.sqrt($int) ; np.sqrt($float) ; np.ceil($float) ; np.floor($float) ; np.log($int)
        np.log2($int) ; np.exp(-$float) ; np.maximum($float, $fraction) ; np.divide($int, $int)
        np.power($int, $fraction) ; $np_float($fraction) * $int ; $int / $np_float($fraction)
        $float + $np_float($fraction) ; $np_int($digit) * $float ; $int / $np_int($digit)
        math.sqrt($int) ; math.log($int) ; math.log2($int) ; math.pow($int, 2) ; math.exp(-$float)
        math.sqrt($float) ; math.log($int, $step) ; math.fabs($float) ; math.tanh($float)""",
    ),
    (
        2,
        """
        float($int) ; math.pow($float, $float) ; math.log1p($float) ; math.lgamma($int)
        math.hypot($int, $float) ; $float // $divisor ; $int % $fraction ; $int // $float
        divmod($float, 2)[1] ; round($float, 1) ; min($float, $float) ; max($int, $float)
        $np_float($int) ; $np_float($float) ; np.mean($shape) ; np.round($float)
        float(fractions.Fraction($size, 3)) ; ($int * 1j).imag""",
    ),
)

GRAMMAR["number"] = groups((6, "$int"), (4, "$float"), (1, "$bool"))

GRAMMAR["bool"] = groups(
    (4, "$size > $digit ; $size == $digit ; n == m ; n < m ; $size % 2 == 0"),
    (
        5,
        """
        $int < $int ; $int >= $int ; $int == $int ; $int != $digit ; 2 < $int <= 6 ; bool($int)
        not $int ; $int > $fraction ; $int == $fraction ; $int <= $np_int($digit)
        $bool and $bool ; $bool | $bool ; $shape == $shape ; $shape < $shape ; all($shape)
        $int in (1, 3, 4) ; $digit in $shape ; $float > $fraction ; $float == $digit""",
    ),
    (
        4,
        """
        isinstance($number, $class) ; isinstance($number, $class) ; np.isscalar($number)
        jnp.isscalar($number) ; np.ndim($number) == 0 ; hasattr($number, 'dtype')
        hasattr($number, 'shape') ; jnp.result_type($number) == jnp.int32
        jnp.issubdtype(jnp.result_type(x, $number), jnp.floating)
        jax.typeof($number).weak_type""",
    ),
    (
        1.5,
        """
        jax.typeof($typed) == jax.typeof($typed) ; jax.typeof($typed) != jax.typeof($typed)
        spec($typed) == spec($typed) ; spec($typed) in [spec($typed), spec($typed)]
        jax.eval_shape(jnp.copy, $typed) == spec($typed)
        jax.tree.structure(Tagged(x, $int)) == jax.tree.structure(Tagged(x, $int))""",
    ),
    (
        2,
        """
        type($number) is int ; type($number) in (float, bool) ; type($int) == type($int)
        $float < $float ; $float == $int ; bool($float) ; $float.is_integer() ; math.isinf($float)
        math.isclose($float, $int) ; $int in {1, 3, 4} ; $int in range(2, 6) ; $text == $text
        $shape in {(3,): 1, (3, 2): 2} ; '3' in $text ; np.array_equal($shape, $shape)
        np.equal($int, $int) ; np.isfinite($float) ; np.asarray($number).dtype.kind == 'i'
        len({spec($typed), spec($typed)}) == 1 ; jax.typeof($typed) in {jax.typeof($typed)}""",
    ),
)

GRAMMAR["text"] = groups(
    (
        1,
        """
        f'{$size}' ; f'{$size:03d}' ; f'{$size!r}' ; f'{$size / 3:.2f}' ; f'{$shape}' ; str($number)
        repr($number) ; repr($shape) ; '%d' % $int ; '%s' % ($shape,) ; '%.1f' % $float
        '{}'.format([$int, $float]) ; 'x'.join(map(str, $shape)) ; json.dumps($shape)
        str(jax.typeof($typed)) ; repr(jax.typeof($typed)) ; repr(spec($typed)) ; repr($typed)
        type($number).__name__ ; str(jax.tree.map(jnp.shape, [x, y]))""",
    )
)

# Their elements are small whole numbers, on which no result depends on how it is rounded.
GRAMMAR["vector"] = groups((2, "x ; x ; x ; y[:, 0] ; y.ravel()"), (3, "$derived"))

GRAMMAR["derived"] = groups(
    (
        9,
        """
        $vector[$digit:] ; $vector[:-$step] ; $vector[::$step] ; $vector[1:-1:$step]
        $vector[::-$step] ; $vector[-$step:] ; $vector[:$length] ; $vector[$length:]
        $vector[-$length:] ; $vector[$length:$length:$step] ; $vector[$length::-1]
        $vector[$digit:][::$step][:-1][1::$step] ; halved($vector) ; halved(halved($vector))""",
    ),
    (
        3,
        """
        pooled($vector, $step, $step) ; pooled(pooled($vector, 3, 1), 2, 2)
        convolved($vector, $step, $step) ; pooled(convolved($vector, 3, 1), 2, $step)""",
    ),
    (
        3,
        """
        $vector.astype($dtype) ; jnp.concatenate([$vector, $vector]) ; jnp.roll($vector, $length)
        jnp.pad($vector, (0, -$size % 4)) ; jnp.ones($length, $dtype) ; jnp.arange($length) % 5
        $vector.at[$length].set(1) ; jnp.maximum($vector, $vector) ; $vector.reshape(-1, 2)[:, 0]
        lax.dynamic_slice_in_dim($vector, $length, $step)
        lax.slice_in_dim($vector, 1, $length)""",
    ),
)

GRAMMAR["array"] = groups(
    (2, "x * $size ; x / $size ; $derived"),
    (4, "$derived"),
    (
        12,
        """
        x * $number ; $number * x ; x + $number ; $number - x ; x / $number ; $number / x
        x // $number ; x % $int ; x < $number ; $number == x ; x.sum() / $number
        jnp.minimum(x, $number) ; jnp.where(x > 2, x, $number) ; jnp.clip(x, 1, $number)
        $vector * $number ; x.at[:1].set($number) ; jnp.full_like(x, $number)""",
    ),
    (
        4,
        """
        jnp.asarray($number) ; jnp.asarray($number, $dtype) ; jnp.float32($number)
        jnp.array([$number, $number]) ; jnp.array($shape) ; jnp.full(2, $number) ; jnp.sqrt($number)
        jnp.log($size) ; jnp.add($number, $number) ; lax.convert_element_type($number, $dtype)
        jax.jit(lambda a, k: a * k)(x, $number) ; lax.cond($bool, lambda: n, lambda: -m)
        lax.fori_loop(0, $length, lambda i, total: total + 2, 0)""",
    ),
    (2, "$vector.mean() ; $vector.max() ; $vector[$length] ; $vector.sum() ; x[:$int]"),
    (0.5, "jax.jit(lambda a, k: a * k, static_argnums=1)(x, $int) ; x * np.ones($size, np.int8)"),
)

# Each of these raises an error at some sizes.
GRAMMAR["risk"] = groups(
    (
        3,
        """
        $integer // $divisor ; $float / $divisor ; x @ jnp.ones(3) ; x + y[:, 0] ; x.reshape(2, -1)
        jnp.broadcast_shapes($shape, $shape) ; jnp.stack([$vector, $vector]) ; x[$digit:].max()
        jnp.split(x, $step) ; x.squeeze(0) ; jnp.zeros($length - 4) ; lax.top_k(y.T, $digit)[0]
        jnp.broadcast_to(x, (m,)) ; jnp.int8($int) ; x * $size ** $power""",
    ),
    (1, "np.log($int) ; math.sqrt($size - 4) ; (4, 5, 6, 7)[$size] ; {3: 1, 4: 2}[$size]"),
    (2, "$result"),
)

GRAMMAR["result"] = groups(
    (6, "$number"),
    (12, "$array"),
    (1, "($array, $number) ; {'a': $array, 'b': [$number, None]} ; $shape"),
    (
        1,
        """
        Tagged(x, $number) ; Tagged($number, $shape) ; Tagged(x, $text) ; Tagged(x, spec($typed))
        Tagged(x, Box($int)) ; {$int: x} ; [1] * ($length % 3)
        jax.jit(lambda t: t.data * t.tag)(Tagged(x, $int))
        jax.tree.map(jnp.maximum, Tagged(x, $int), Tagged(x, $int)).data""",
    ),
)

GRAMMAR["body"] = [
    blocks(30, "return $result"),
    blocks(
        4,
        """
        if $bool:
            return $result
        return $result""",
        """
        if $bool:
            raise ValueError(f'bad shape {$shape}')
        return $result""",
        """
        assert $bool
        return $result""",
        """
        k = $int
        k += $number
        k *= k
        return x * k""",
        """
        while x.shape[0] > max(2, n // 8):
            x = halved(x)
        return $array""",
        """
        for _ in range(5):
            x = x[$digit % 2:][:-1:$step]
        return $array""",
    ),
    blocks(
        4,
        """
        try:
            return $risk
        except $error:
            return $result""",
        """
        with contextlib.suppress($error):
            $risk
            return $number
        return -1""",
        """
        try:
            return $risk
        except $error as error:
            raise RuntimeError('bad size') from error""",
    ),
    blocks(
        2,
        """
        match $number:
            case 0 | 3:
                return -1
            case bool():
                return -2
            case int(k) if k > 4:
                return x * k
            case float():
                return -3
        return $result""",
        """
        match $shape:
            case (3,) | (_, 1):
                return -1
            case (a, b) if a == b:
                return -2
            case (int(a), *_):
                return a * $number""",
    ),
    # `kept` outlives a trace. No result depends on what it holds, and so on the number of traces.
    blocks(
        3,
        """
        kept.size = $int
        return x * kept.size""",
        """
        kept.size = max(kept.size, $size, n)
        return x * (jnp.arange(kept.size) % 3)[:n]""",
        """
        if n > kept.size:
            kept.size, kept.values = n, np.arange(n) % 3
        return x * kept.values[:n]""",
        """
        if kept.shape != (n, m):
            kept.shape, kept.scale = (n, m), $number
        return x * kept.scale""",
        """
        if kept.shape != (n, m):
            scale = $number
            kept.scale = lambda: scale
            kept.shape = n, m
        return x * kept.scale()""",
        """
        if (n, m) not in kept.table:
            kept.table[n, m] = $number
        return x * kept.table[n, m]""",
        """
        kept.history.append($int)
        return kept.history[-1] + 0 * int(kept.history[0] > 2)""",
        "return x * cached_scale($int)",
    ),
]
