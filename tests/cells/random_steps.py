"""Random steps, written as Python source so that one which fails can be read: `print(draw_cell(seed))`."""

import random
from types import SimpleNamespace

import attrs
import numpy as np

import nd
from tests.cells.looping import looped

# In these, {a} and {b} are values, {k} is a number, and {w} is a new weight. All keep values of a moderate size.
UNARY = [
    *(f"np.{name}({{a}})" for name in ("tanh", "abs", "negative")),
    *(f"M.{name}({{a}})" for name in ("sigmoid", "relu", "softplus", "silu", "elu", "leaky_relu", "log_sigmoid")),
    "np.exp(-{a} * {a})",
    "np.expm1(np.tanh({a}))",
    "np.log1p({a} ** 2)",
    "np.sqrt(1 + np.square({a}))",
    "(1 + {a} ** 2) ** -0.5",
    "np.clip({a}, -0.7, 0.6)",
    "np.maximum({a}, {k})",
    "{k} * {a} + {k}",
    "1 - {a}",
    "np.where(reset[:, None], 0, {a})",
    "{a} * ~reset[:, None]",
]
FUSED_IN_FLOAT32 = ["np.sin({a})", "np.cos({a})", "M.gelu({a}, 'tanh')", "(1 + abs({a})) ** {k}"]
BINARY = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * np.tanh({b})",
    "M.sigmoid({a}) * {b}",
    "{a} / (1 + {b} * {b})",
    "np.maximum({a}, {b})",
    "np.minimum({a}, {b})",
    "np.logaddexp({a}, {b})",
    "np.where({a} > {k}, {a}, {b})",
]
REDUCTIONS = [
    *(f"{{a}}.{name}(-1, keepdims=True)" for name in ("mean", "max", "min", "var")),
    "np.tanh({a}.sum(axis=1))[:, None]",
    "np.linalg.norm({a}, axis=-1, keepdims=True) / 4",
    "M.logsumexp({a}, -1, True)",
]
WITHIN_A_ROW = [
    "M.softmax({a})",
    "M.log_softmax({a})",
    "M.layer_norm({a}, epsilon=0.1)",
    "M.rms_norm({a}, epsilon=0.1)",
]
NO_CELL = [
    "{a}[:, ::-1]",
    "np.roll({a}, 1, 1)",
    "np.tanh(np.cumsum({a}, 1))",
    "{a} - np.take_along_axis({a}, np.argmax({a}[:, :1], 1)[:, None], 1)",
    "({a}[:, :, None] * np.tanh({a})[:, None]).mean(1)",
    "np.stack([{a}, -{a}], 1).reshape(len({a}), -1, 2).max(2)",
]
"""These keep a step from being fused, or have it unrolled unit by unit."""


def _softplus(x):
    return np.logaddexp(x, 0)


def _logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


NUMPY_MATH = SimpleNamespace(
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    log_sigmoid=lambda x: -_softplus(-x),
    relu=lambda x: np.maximum(x, 0),
    softplus=_softplus,
    silu=lambda x: x / (1 + np.exp(-x)),
    elu=lambda x: np.where(x > 0, x, np.expm1(x)),
    leaky_relu=lambda x: np.maximum(x, 0.01 * x),
    gelu=lambda x, _: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    logsumexp=_logsumexp,
    softmax=lambda x: np.exp(x - _logsumexp(x, -1, True)),
    log_softmax=lambda x: x - _logsumexp(x, -1, True),
    layer_norm=lambda x, epsilon: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon),
    rms_norm=lambda x, epsilon: x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon),
)
"""What stands for nd.math in the reference."""


@attrs.frozen
class Cell:
    """A step with its arguments. `floats` has the first states h0.., the input x and the weights w0.., in float64."""

    source: str
    floats: dict
    reset: np.ndarray
    lengths: np.ndarray | None
    reverse: bool
    dtype: str

    def __str__(self):
        shapes = {name: array.shape for name, array in self.floats.items()}
        return f"{self.source}\n# {self.dtype}, {shapes}, lengths={self.lengths}, reverse={self.reverse}"

    def inputs(self):
        return {name: array.astype(self.dtype) for name, array in self.floats.items()}

    def scanned(self, **floats):
        """The last states and then the outputs, by nd.scan."""
        return self._run(nd.scan, nd.math, floats)

    def reference(self, **floats):
        return self._run(looped, NUMPY_MATH, floats)

    def _run(self, scan, math, floats):
        exec(self.source, names := dict(np=np, M=math, **floats))
        state = tuple(array for name, array in floats.items() if name[0] == "h")
        state, ys = scan(names["step"], state, (floats["x"], self.reset), self.lengths, self.reverse)
        return [*state, *ys]


def draw_cell(seed, is_fusible=True):
    choice = random.Random(seed)
    T, B, I, *widths = choice.sample([2, 3, 4, 5, 6, 7], 2) + choice.sample([1, 8, 9, 11, 16, 17, 20, 35], 3)
    dtype = choice.choice(["float32", "float32", "float64"])
    unary = UNARY + FUSED_IN_FLOAT32 * (dtype == "float32" or not is_fusible)
    writer = _Writer(choice, choice.choice([1, B, B, B]), unary, is_fusible)
    states = [writer.given(f"h{at}", choice.choice(widths)) for at in range(choice.randint(1, 3))]
    writer.given("x", I)
    writer.product("x", writer.widths[states[0]])
    for _ in range(choice.randint(3, 12)):
        writer.extend(widths)
    following = [writer.next_state(state) for state in states]
    outputs = [*writer.unused[-3:], choice.choice([*writer.widths])]
    lines = [f"({', '.join(states)},), (x, reset) = state, given", *writer.lines]
    lines.append(f"return ({', '.join(following)},), ({', '.join(outputs)},)")
    source = "\n    ".join(["def step(state, given):", *lines])
    numbers, B = np.random.default_rng(seed), writer.rows
    floats = {name: numbers.standard_normal((B, writer.widths[name])) for name in states}
    floats["x"] = numbers.standard_normal((T, B, I))
    floats |= {name: numbers.standard_normal(shape) * scale for name, (shape, scale) in writer.weights.items()}
    floats = {name: array.astype(np.float32).astype(np.float64) for name, array in floats.items()}
    lengths = numbers.integers(0, T + 1, B) if choice.random() < 0.4 else None
    return Cell(source, floats, numbers.random((T, B)) < 0.3, lengths, choice.random() < 0.3, dtype)


class _Writer:
    """Adds lines that each make a value of some width. It prefers operands that nothing has read yet."""

    def __init__(self, choice, rows, unary, is_fusible):
        self.choice, self.rows, self.unary, self.is_fusible = choice, rows, unary, is_fusible
        self.lines, self.widths, self.weights, self.unused = [], {}, {}, []

    def given(self, name, width):
        self.widths[name] = width
        self.unused.append(name)
        return name

    def pick(self, *widths):
        """A value of one of these widths, or of any."""
        fitting = [name for name, width in self.widths.items() if not widths or width in widths]
        unused = [name for name in fitting if name in self.unused]
        name = self.choice.choice(unused if unused and self.choice.random() < 0.8 else fitting)
        self.unused[:] = [each for each in self.unused if each != name]
        return name

    def weight(self, shape, scale=1):
        self.weights[name := f"w{len(self.weights)}"] = shape, scale
        return name

    def write(self, template, width, **operands):
        expression = template.format(k=round(self.choice.uniform(-0.9, 0.9), 3), **operands)
        self.lines.append(f"{(name := f'v{len(self.widths)}')} = {expression}")
        return self.given(name, width)

    def product(self, a, width):
        depth = self.widths[a]
        template, shape = self.choice.choice(
            [
                ("{a} @ {w}", (depth, width)),
                ("{a} @ {w}.T", (width, depth)),
                ("np.dot({a}, {w}[1:, :-2])", (depth + 1, width + 2)),
                ("np.einsum('bi,ji->bj', {a}, {w})", (width, depth)),
            ]
        )
        bias = f" + {self.weight((width,), 0.5)}" if self.choice.random() < 0.5 else ""
        return self.write(template + bias, width, a=a, w=self.weight(shape, depth**-0.5))

    def extend(self, widths):
        choice, a = self.choice, self.pick()
        width = self.widths[a]
        kinds = dict(unary=4, binary=6, product=3, gates=2, weight=2, reduction=2, row=1, join=1, cut=1)
        match choice.choices([*kinds, "other"], [*kinds.values(), 0 if self.is_fusible else 4])[0]:
            case "unary":
                self.write(choice.choice(self.unary), width, a=a)
            case "binary":
                b = self.pick() if width == 1 else self.pick(width, 1)
                self.write(choice.choice(BINARY), max(width, self.widths[b]), a=a, b=b)
            case "product":
                self.product(a, choice.choice(widths))
            case "gates":
                count, part = choice.randint(2, 4), choice.choice(widths)
                self.unused.remove(whole := self.product(a, count * part))
                names = [self.given(f"v{len(self.widths)}", part) for _ in range(count)]
                self.lines.append(f"{', '.join(names)} = np.split({whole}, {count}, axis=-1)")
            case "weight":
                shape = choice.choice([(width,), (1, width), (self.rows, width), (self.rows, 1), ()])
                self.write(
                    choice.choice(["{a} * {w}", "{w} + {a}", "np.tanh({w}) * {a}"]), width, a=a, w=self.weight(shape)
                )
            case "reduction":
                self.write(choice.choice(REDUCTIONS), 1, a=a)
            case "row":
                self.write(choice.choice(WITHIN_A_ROW), width, a=a)
            case "join":
                self.write("np.concatenate([{a}, {b}], 1)", width + self.widths[b := self.pick()], a=a, b=b)
            case "cut":
                start, stop = sorted(choice.sample(range(width + 1), 2))
                self.write(f"{{a}}[:, {start}:{stop}]", stop - start, a=a)
            case "other":
                self.write(choice.choice(NO_CELL), width, a=a)

    def next_state(self, old):
        a, width = self.pick(), self.widths[old]
        if self.widths[a] != width:
            self.unused.remove(a := self.product(a, width))
        template = self.choice.choice(["np.tanh({a} + {h})", "M.sigmoid({b}) * ({h} - np.tanh({a})) + np.tanh({a})"])
        self.unused.remove(name := self.write(template, width, a=a, b=self.pick(width, 1), h=old))
        return name
