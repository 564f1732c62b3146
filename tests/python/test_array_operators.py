"""The general operators against PyTorch, one sample at a time."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch

import forebay as fb

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def tensor(shape, dtype=torch.float32, seed=0):
    """Values from -20 to 20 that are never 0, except for booleans."""
    generator = torch.Generator().manual_seed(seed)
    values = (1 + 19 * torch.rand(shape, generator=generator, dtype=torch.float64)).round(decimals=2)
    signs = torch.randint(2, shape, generator=generator)
    return (
        signs.bool()
        if dtype == torch.bool
        else (values if dtype == torch.uint8 else values * (2 * signs - 1)).to(dtype)
    )


def run(device, transform, *columns):
    """The results of a transform whose inputs are on the device, as lists of host tensors."""
    inputs = {str(at): fb.Spec(column[0].dtype, column[0].ndim) for at, column in enumerate(columns)}

    def traced(sample):
        return [fb.ragged(value) for value in transform(*(value.gpu() for value in sample.values()))]

    with fb.Pipeline(traced, inputs, device=device, framework="torch", threads=2) as pipeline:
        return [
            [each.cpu() for each in output]
            for output in pipeline.run(dict(zip(inputs, columns, strict=True)))
        ]


def check(device, cases, *columns, exact=True):
    """Each case is a function of `fb` or `torch`, and of one sample of each column."""
    outputs = run(device, lambda *values: [case(fb, *values) for case in cases], *columns)
    for at, (case, output) in enumerate(zip(cases, outputs, strict=True)):
        for got, sample in zip(output, zip(*columns, strict=True), strict=True):
            tolerance = {"rtol": 0, "atol": 0} if exact else {}
            where = f"case {at} on {[(each.dtype, tuple(each.shape)) for each in sample]}"
            torch.testing.assert_close(
                got,
                case(torch, *sample),
                equal_nan=True,
                msg=lambda text, where=where: f"{where}: {text}",
                **tolerance,
            )


def defined(cases, *sample):
    """The cases that PyTorch does not refuse."""
    kept = []
    for case in cases:
        try:
            case(torch, *sample)
        except (RuntimeError, TypeError):
            continue
        kept.append(case)
    return kept


EXACT = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.and_,
    operator.or_,
    operator.xor,
]
EXACT += [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_arithmetic_broadcasts_and_promotes(device, left):
    shapes = [[(2, 1, 5), (0, 1, 1), (3, 4, 300)], [(3, 1), (2, 7), (4, 300)]]
    for right, scalar in itertools.product(DTYPES, [False, True]):
        a = [tensor(shape, left, 1) for shape in shapes[0]]
        b = [tensor(() if scalar else shape, right, 2) for shape in shapes[1]]
        cases = [lambda _, a, b, op=op: op(a, b) for op in EXACT]
        cases += [
            lambda m, a, b: m.min(a, b),
            lambda m, a, b: m.max(a, b),
            lambda m, a, b: m.where(a > b, a, b),
        ]
        if right != torch.bool:
            cases += [lambda _, a, b: a % b]
        check(device, defined(cases, a[0], b[0]), a, b)


def test_a_lone_factor_of_a_half_precision_value_is_not_rounded(device):
    factors = [torch.tensor(1e-8), torch.tensor(1e5)]
    values = [torch.full((3,), 60_000.0, dtype=torch.float16), torch.full((2,), 0.001, dtype=torch.float16)]
    check(device, [lambda _, x, by: x * by, lambda _, x, by: x / (1 / by)], values, factors)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_arithmetic_with_numbers(device, dtype):
    column = [tensor((4, 50), dtype), tensor((1, 3), dtype)]
    cases = [lambda _, x, op=op, n=n: op(x, n) for op in [*EXACT, operator.mod] for n in (3, 2.5, True)]
    cases += [
        lambda _, x, op=op, n=n: op(n, x)
        for op in (operator.sub, operator.lt, operator.mod)
        for n in (7, 0.5)
    ]
    cases += [lambda _, x: -x, lambda _, x: abs(x), lambda _, x: ~x, lambda _, x: x < math.inf]
    cases += [
        lambda m, x: m.where(x > 3, x, 2),
        lambda m, x: m.where(x > 3, 1.5, x),
        lambda m, x: m.where(x > 3, 1, 0),
        lambda m, x: m.clamp(x, 2, 9),
        lambda m, x: m.clamp(x, max=2.5),
        lambda m, x: m.clamp(x, 9, 2),
        lambda m, x: m.max(x, np.array(0, np.uint8) if m is fb else torch.tensor(0, dtype=torch.uint8)),
    ]
    check(device, defined(cases, column[0]), column)
    rounded = [
        lambda _, x: x**2,
        lambda _, x: abs(x) ** 0.3,
        lambda _, x: 1.1**x,
        lambda _, x: 3 / x,
        lambda _, x: x // 4,
    ]
    check(device, rounded, column, exact=False)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64, torch.float32, torch.float64], ids=str)
def test_division_rounds_down_and_powers_wrap(device, dtype):
    a, b = [tensor((500,), dtype, 1)], [tensor((500,), dtype, 2)]
    check(device, [lambda _, a, b: a // b, lambda _, a, b: a % b], a, b)
    check(device, [lambda _, a, b: a**b], a, b, exact=not dtype.is_floating_point)


def test_special_floats(device):
    values = torch.tensor([0.0, -0.0, 1.5, -2.0, math.inf, -math.inf, math.nan, 1e-42])
    cases = [lambda _, a, b, op=op: op(a, b) for op in [*EXACT[:4], *EXACT[7:], operator.floordiv]]
    cases += [
        lambda m, a, b: m.min(a, b),
        lambda m, a, b: m.max(a, b),
        lambda m, a, b: m.max(a),
        lambda m, a, b: m.sum(a),
    ]
    check(device, cases, [values[:, None]], [values])


def test_arrays_as_operands(device):
    weights = np.array([0.5, 2, 3], np.float32)
    [ours] = run(device, lambda x: [weights * x + [1, 2, 3] - torch.ones(2, 1)], [tensor((2, 3))])
    assert torch.equal(ours[0], torch.from_numpy(weights) * tensor((2, 3)) + torch.tensor([1, 2, 3]) - 1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(device, dtype):
    def cast(to):
        return lambda m, x: x.astype(to) if m is fb else x.to(to)

    column = [tensor((300,), dtype) if not dtype.is_floating_point else tensor((300,), dtype).abs()]
    check(device, [cast(to) for to in [*DTYPES, torch.uint16, torch.uint32]], column)
    check(device, [cast(to) for to in DTYPES[2:]], [tensor((300,), dtype)])
    if dtype == torch.int64:
        check(device, [cast(to) for to in DTYPES], [torch.tensor([2**62 + 1, -(2**40) - 3, 70_000, 257])])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float64], ids=str)
def test_views_indexing_and_permutations(device, dtype):
    s = np.s_
    indices = [
        0,
        -1,
        s[1:],
        s[:-1, ::2],
        s[..., 1],
        s[None, :, None, 2],
        s[5:2],
        s[-99:99, 1, 1:4:2],
        s[...],
        s[1, 0, -2],
    ]
    indices += [s[..., [2, 0, 0]], s[[1, 0]], s[0, None, [2, 1], 1:], s[..., [1, 0], :]]
    cases = [lambda _, x, index=index: x[index] for index in indices]
    cases += [
        lambda m, x: (
            x[::-1, :, ::-2]
            if m is fb
            else torch.from_numpy(x.double().numpy()[::-1, :, ::-2].copy()).to(dtype)
        )
    ]
    cases += [lambda _, x, dims=dims: x.permute(*dims) for dims in itertools.permutations([0, 1, -1])]
    cases += [
        lambda _, x: x.reshape(-1),
        lambda _, x: x.reshape((2, -1, 1)),
        lambda _, x: x.unsqueeze(-2).unsqueeze(0).squeeze(3),
    ]
    check(device, cases, [tensor(shape, dtype) for shape in [(2, 3, 4), (6, 5, 3), (40, 33, 7)]])


def test_indices_and_shapes_from_the_graph(device):
    def case(m, x, at):
        height, width = fb.shape(x) if m is fb else x.shape
        return x[at, at : width - 1].reshape(1, -1) + x.reshape(width, height)[0, height - 1]

    check(device, [case], [tensor((3, 5)), tensor((4, 9))], [torch.tensor(0), torch.tensor(3)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions(device, dtype):
    column = [
        tensor(shape, dtype).abs() if dtype != torch.bool else tensor(shape, dtype)
        for shape in [(1, 1, 1), (3, 70, 2), (9, 8, 11)]
    ]
    if dtype != torch.float16:
        column.append(
            tensor((600, 3, 65), dtype).abs() if dtype != torch.bool else tensor((600, 3, 65), dtype)
        )
    options = [
        {"dim": dim, "keepdim": keepdim} for dim in [(0, 1, 2), 0, 1, -1, (0, 2)] for keepdim in (False, True)
    ]
    extremes = [
        lambda m, x, name=name, given=given: getattr(m, name if m is fb else f"a{name}")(x, **given)
        for name in ("min", "max")
        for given in options
    ]
    check(device, [*extremes, lambda m, x: m.min(x)], column)
    sums = [lambda m, x, given=given: m.sum(x, **given) for given in [*options, {}]]
    means = [
        lambda m, x, given=given: m.mean(x if m is fb or dtype.is_floating_point else x.float(), **given)
        for given in options
    ]
    check(device, sums + means, column, exact=False)


def test_empty_reductions(device):
    check(
        device, [lambda m, x: m.sum(x), lambda m, x: m.mean(x, 0), lambda m, x: m.sum(x, 1)], [tensor((0, 3))]
    )


def test_stack_cat_and_one_hot(device):
    a = [tensor((2, 3), torch.uint8), tensor((50, 40), torch.uint8), tensor((0, 1), torch.uint8)]
    b = [tensor(x.shape, torch.int8) for x in a]
    cases = [lambda m, a, b, dim=dim: m.stack([a, b, a], dim) for dim in range(-3, 3)]
    cases += [lambda m, a, b, dim=dim: m.cat([a, b * 0.5, a[:]], dim) for dim in range(-2, 2)]
    cases += [lambda m, a, b: m.cat([a[1:], a, a[:1]])]
    cases += [lambda m, a, b: fb.one_hot(a, 21) if m is fb else torch.nn.functional.one_hot(a.long(), 21)]
    check(device, cases, a, b)


def test_operators_take_channels_last_values(device):
    def transform(x):
        plain, last = (fb.normalize(x, 0.5, 0.2, channels_last=given) for given in (False, True))
        cases = [
            lambda y: y * 2,
            lambda y: y.reshape(-1),
            lambda y: y[1:, 2],
            lambda y: fb.max(y, 1),
            lambda y: fb.cat([y, plain]),
        ]
        return [case(y) for y in (plain, last) for case in cases]

    outputs = [output[0] for output in run(device, transform, [tensor((5, 7, 3), torch.uint8)])]
    assert all(torch.equal(a, b) for a, b in zip(outputs[:5], outputs[5:], strict=True))
    assert outputs[5].stride() == (1, 21, 3)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda x: x + x[:, :2], r"the shapes \[2, 4\] and \[2, 2\] do not broadcast"),
        (lambda x: x.reshape(3, -1), r"\[2, 4\] cannot become \[3, -1\]"),
        (lambda x: x[2], r"index 2 is outside dim 0 of the shape \[2, 4\]"),
        (lambda x: x[:, :-1].squeeze(1), "is not 1"),
        (lambda x: fb.one_hot(x, 7), "a class is not from 0 to 6"),
        (lambda x: 10 // x, "divided by zero"),
        (lambda x: fb.stack([x[:, :2], x]), "cannot be joined"),
        (lambda x: fb.min(x[2:]), "no elements"),
    ],
)
def test_a_bad_sample_is_named(device, transform, message):
    with pytest.raises(fb.SampleError, match=rf"failed on sample 1: .*{message}"):
        run(
            device,
            lambda x: [transform(x)],
            [torch.ones(3, 2, dtype=torch.int64), torch.arange(8).reshape(2, 4)],
        )


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda x: x[0, 0, 0], "3 indices for the 2 dims"),
        (lambda x: x[x > 0], "integer scalar"),
        (lambda x: x[0.5], "an index is made of"),
        (lambda x: x.permute(0, 0), "each of the 2 dims once"),
        (lambda x: x.squeeze(), "needs a dim"),
        (lambda x: x & 1, "integers or booleans"),
        (lambda x: x + "1", "but it is str"),
        (lambda x: fb.where(x, 1, 2), "must be bool"),
        (lambda x: fb.where(x > 0, x.astype("uint8"), 300), "uint8 cannot hold 300"),
        (lambda x: fb.cond(fb.random.coin_flip(), lambda: fb.sum(x > 0), lambda: 0.5), "int64 cannot hold"),
        (lambda x: fb.sum(x, 2), "no dim 2"),
        (lambda x: [*x], "index it instead"),
        (lambda x: np.asarray(x), "fb.python"),
        (lambda x: fb.random.uniform(1, 0), "low must not exceed high"),
        (lambda x: fb.random.normal(shape=3, like=x), "not both"),
        (lambda x: fb.cond(x > 0, lambda: x, lambda: x), "bool scalar"),
        (lambda x: fb.cond(fb.random.coin_flip(), lambda: x, lambda: x > 0), "the same type"),
        (lambda x: fb.cond(fb.random.coin_flip(), lambda: x, lambda: (x, x)), "the same nest"),
        (
            lambda x: (
                kept := [],
                fb.cond(fb.random.coin_flip(), lambda: kept.append(-x) or x, lambda: x),
                kept[0],
            )[2],
            "inside a branch",
        ),
    ],
)
def test_a_mistake_is_explained(transform, message):
    with pytest.raises(fb.GraphError, match=message):
        run("cpu", lambda x: [transform(x)], [tensor((2, 2))])
