"""Models that each hold many layers side by side, written so that Keras 2 and any Keras 3 can build them.

Each function gives the inputs of a model, its outputs by name, and arrays to feed it.
"""

import keras
import numpy as np
from keras import layers

VERSION = tuple(int(part) for part in keras.__version__.split(".")[:2])

# Whole, padded on the right, padded on the left, with holes, and all but empty.
LIVE = np.array([[1] * 7, [1, 1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1, 1], [0, 1, 0, 0, 1, 1, 0], [0] * 6 + [1]], bool)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


X, Y = normal(5, 7, 4) * LIVE[..., None], normal(5, 7, 4)[::-1, ::-1] * np.roll(LIVE, 2, 0)[..., None]
MEMORY = normal(5, 6, 4) * np.roll(LIVE, 1, 0)[:, 1:, None]


def masked(x):
    """Its masked steps are not zero, so that a layer which ignores the mask shows."""
    return layers.Dense(4)(layers.Masking()(x))


def with_masks(outputs):
    """Each sequence, and an average that shows which mask it carries."""
    return outputs | {f"{name} mask": layers.GlobalAveragePooling1D()(y) for name, y in outputs.items()}


def merges():
    inputs = [keras.Input((None, 4)) for _ in range(3)]
    (a, b), plain = map(masked, inputs[:2]), inputs[2]
    row = layers.GlobalMaxPooling1D()(plain)
    outputs = {}
    for name in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
        merge = getattr(layers, name)
        outputs |= {f"{name} both": merge()([a, b]), f"{name} one": merge()([plain, a])}
        if name != "Subtract":
            outputs[f"{name} three"] = merge()([a, b, plain])
    outputs["in time"] = layers.Concatenate(1)([a, b])
    if (3, 4) <= VERSION < (3, 12):  # these cannot carry a mask past Concatenate while sizes are open
        outputs = {name: y for name, y in outputs.items() if not name.startswith(("Concatenate", "in time"))}
    outputs["ranks"] = layers.Multiply()([a, row])
    outputs["dot"] = layers.Dot((2, 2))([a, b])
    dots = {
        "dot rows": layers.Dot(1, normalize=True)([row, layers.Dense(4)(row)]),
        "dot left": layers.Dot(-1)([row, a]),
        "dot right": layers.Dot((2, 1), normalize=True)([a, row]),
        "dot time": layers.Dot(1)([a, layers.Dense(3)(b)]),
        "dot deep": layers.Dot((2, 1))(
            [layers.Reshape((-1, 2, 2))(plain), layers.Reshape((2, 3, 1))(layers.Dense(6)(row))]
        ),
    }
    second = Y.copy()
    second[:, [1, 6]] = 1  # the masks overlap in every row
    return inputs, with_masks(outputs) | dots, [X, second, normal(5, 7, 4)]


def sequences():
    x = keras.Input((None, 4))
    stack = [
        layers.GaussianNoise(0.5),
        layers.GaussianDropout(0.5),
        layers.ActivityRegularization(0.1, 0.2),
        layers.Identity(),
        layers.Rescaling(0.5, 2),
        layers.ReLU(),
        layers.ReLU(0.7, 0.1, 0.2),
        layers.ReLU(0.5, 0.3),
        layers.LeakyReLU(0.15),
        layers.ELU(0.6),
        layers.PReLU(shared_axes=[1]),
        layers.Dense(3, activation=layers.LeakyReLU(0.4)),
        layers.Reshape((-1, 2)),
        layers.ZeroPadding1D((1, 2)),
        layers.Cropping1D((2, 1)),
        layers.Cropping1D((1, 0)),
        layers.UpSampling1D(3),
        layers.MaxPooling1D(),
        layers.MaxPooling1D(4, 3, "same"),
        layers.AveragePooling1D(3, 2),
        layers.AveragePooling1D(3, 1, "same"),
        layers.Conv1D(3, 2, activation="softmax"),
        layers.SeparableConv1D(3, 2, depth_multiplier=2, padding="same", activation="relu"),
        layers.DepthwiseConv1D(3, depth_multiplier=2, dilation_rate=2),
        layers.Conv1DTranspose(3, 5, strides=2, padding="same"),
        layers.Conv1DTranspose(3, 2, strides=3),
        layers.GlobalMaxPooling1D(keepdims=True),
        layers.GlobalAveragePooling1D(keepdims=True),
    ]
    y = masked(x)
    outputs = with_masks({f"{at} {type(layer).__name__}": layer(y) for at, layer in enumerate(stack)})
    outputs["repeated"] = layers.RepeatVector(3)(layers.GlobalMaxPooling1D()(y))
    outputs["permuted"] = layers.Permute((2, 1))(y)
    return [x], outputs, [X]


def images():
    x, free, ids = keras.Input((7, 6, 4)), keras.Input((None, None, 4)), keras.Input((2, 3), dtype="int32")
    first = dict(data_format="channels_first")
    of_any_size = [
        layers.Conv2D(3, (2, 3), activation="relu"),
        layers.Conv2D(2, (4, 3), (2, 3), "same", use_bias=False),
        layers.Conv2D(3, 2, dilation_rate=(2, 3), padding="same"),
        layers.SeparableConv2D(3, (3, 2), 2, "same", depth_multiplier=2),
        layers.DepthwiseConv2D((2, 3), depth_multiplier=2),
        layers.Conv2DTranspose(3, (3, 4), 2, "same"),
        layers.Conv2DTranspose(2, (3, 2), (2, 1)),
        layers.MaxPooling2D((2, 3)),
        layers.MaxPooling2D(3, 2, "same"),
        layers.AveragePooling2D((3, 2), (1, 2)),
        layers.GlobalMaxPooling2D(),
        layers.GlobalAveragePooling2D(keepdims=True),
        layers.ZeroPadding2D(((1, 2), (0, 3))),
        layers.Cropping2D(((1, 2), (3, 0))),
        layers.UpSampling2D((2, 3)),
        layers.UpSampling2D((3, 2), interpolation="bilinear"),
        layers.SpatialDropout2D(0.5),
        layers.Softmax((1, 2)),
        layers.Softmax(1),
        layers.TimeDistributed(layers.MaxPooling1D()),
    ]
    of_one_size = [
        layers.Flatten(),
        layers.Flatten(**first),
        layers.Reshape((3, -1, 2)),
        layers.Permute((3, 1, 2)),
        layers.PReLU(),
        layers.GlobalAveragePooling2D(**first),
        layers.ZeroPadding2D((1, 2), **first),
        layers.Cropping2D((2, 1), **first),
        layers.UpSampling2D((1, 2), **first),
        layers.TimeDistributed(layers.Flatten()),
    ]
    if keras.backend.backend() != "tensorflow":  # TensorFlow has these only on a GPU
        of_one_size += [layers.Conv2D(2, (3, 2), **first), layers.MaxPooling2D(**first), layers.Conv2D(6, 2, groups=2)]
    pairs = [*((layer, free) for layer in of_any_size), *((layer, x) for layer in of_one_size)]
    volume = layers.Reshape((7, 3, 4, 2))(x)
    for layer in (layers.Conv3D(3, (3, 2, 1)), layers.AveragePooling3D((3, 1, 2)), layers.UpSampling3D((1, 2, 3))):
        pairs.append((layer, volume))
    outputs = {f"{at} {type(layer).__name__}": layer(y) for at, (layer, y) in enumerate(pairs)}
    outputs["ids"] = layers.Flatten()(layers.Concatenate()([ids, ids]))
    return [x, free, ids], outputs, [normal(5, 7, 6, 4), normal(5, 9, 8, 4), np.arange(30, dtype="i4").reshape(5, 2, 3)]


def attentions():
    x, memory, allowed = keras.Input((None, 4)), keras.Input((None, 4)), keras.Input((None, None), dtype="bool")
    image, heads = keras.Input((3, 2, 4)), layers.MultiHeadAttention
    outputs, scores = {}, {}
    kinds = dict(
        dot=layers.Attention,
        scaled=lambda: layers.Attention(use_scale=True),
        concat=lambda: layers.Attention(use_scale=True, score_mode="concat"),
        additive=layers.AdditiveAttention,
        unscaled=lambda: layers.AdditiveAttention(use_scale=False),
    )
    query, value = masked(x), masked(memory)
    causal = (3,) <= VERSION < (3, 12)  # otherwise these lay the mask of the values along the wrong axis
    for name, make in kinds.items():
        made = make()([query, value], return_attention_scores=True, use_causal_mask=causal)
        outputs[name], scores[f"{name} scores"] = made
    outputs["keys"] = layers.Attention()([x, layers.Dense(3)(memory), memory])
    outputs["causal"] = layers.Attention()([query, query], use_causal_mask=True)
    outputs["heads"] = heads(2, 3)(masked(x), masked(memory))
    outputs["heads, dropout"] = heads(3, 2, 5, dropout=0.1, output_shape=(6,))(masked(x), masked(memory))
    outputs["heads, keys"] = heads(2, 3, use_bias=False)(x, layers.Dense(3)(memory), masked(memory))
    outputs["heads, causal"] = heads(2, 3)(x, x, use_causal_mask=True)
    outputs["heads, allowed"], scores["heads scores"] = heads(2, 3)(
        x, memory, attention_mask=allowed, return_attention_scores=True
    )
    y = masked(x)
    outputs["residual"] = layers.Add()([y, heads(2, 3)(y, y)])
    y = masked(x)
    outputs["read before"] = layers.Dense(2)(layers.Dense(3)(layers.Dense(2)(y)))
    outputs["read between"], outputs["read after"] = layers.Dense(2)(heads(2, 3)(y, y)), layers.Dense(2)(y)
    if VERSION >= (3, 16):
        outputs["gated"] = heads(2, 3, use_gate=True, sliding_window=2)(x, x)
    scores["image"], scores["image scores"] = heads(2, 3)(image, image, return_attention_scores=True)
    scores["columns"] = heads(2, 3, attention_axes=(2,), output_shape=(3, 5))(image, image)
    arrays = [X, MEMORY, normal(5, 7, 6) > 0, normal(5, 3, 2, 4)]
    return [x, memory, allowed, image], with_masks(outputs) | scores, arrays


def cells():
    x, state = keras.Input((None, 4)), [keras.Input((width,)) for width in (3, 3, 2)]
    y, outputs = masked(x), {}

    def stack():
        return [layers.LSTMCell(3), layers.GRUCell(2), layers.SimpleRNNCell(6, "relu"), layers.LSTMCell(2)]

    def add(name, made):
        flat = [leaf for each in made for leaf in (each if isinstance(each, list | tuple) else [each])]
        outputs.update({f"{name} {at}": each for at, each in enumerate(flat)})

    add("lstm", layers.RNN(layers.LSTMCell(3), return_state=True)(x, initial_state=state[:2]))
    add("gru", layers.RNN(layers.GRUCell(2, reset_after=False), return_state=True)(x, initial_state=state[2]))
    add("stack", layers.RNN(stack(), return_sequences=True, return_state=True)(y))
    outputs["last"] = layers.RNN(layers.StackedRNNCells(stack()), go_backwards=True)(y)
    outputs["both"] = layers.Bidirectional(layers.RNN(layers.GRUCell(3), return_sequences=True))(y)
    outputs["both stacked"] = layers.Bidirectional(layers.RNN(stack()[:2]))(y)
    outputs["given"] = layers.RNN([layers.GRUCell(3), layers.GRUCell(2)])(x, initial_state=state[1:])
    inner = keras.Input((None, 4))
    deep = layers.RNN([layers.GRUCell(4), layers.GRUCell(4)], return_sequences=True, trainable=False)(inner)
    for _ in range(2):
        deep = layers.MultiHeadAttention(2, 2)(deep, deep)
    outputs["nested"] = keras.Model(inner, layers.RNN(layers.GRUCell(4))(deep))(x)
    return [x, *state], outputs, [X, normal(5, 3), normal(3, 5).T.copy(), normal(5, 2)]


def operations():
    x, ids = keras.Input((None, 4)), keras.Input((None,), dtype="int32")
    y, ramp = masked(x), np.arange(1, 5, dtype="f4")
    outputs = [x + y, 2 - x, x * ramp, x / 3, 1 / (abs(x) + 1), -x, x**2, x @ normal(4, 3), x > 0, x <= y, ids * 2 + 1]
    outputs += [x[:, -1], x[:, 1:, ::2], x[:, None, :-2, 1], x[:, 1:5:2, -3:], x[0]]
    outputs += [layers.GlobalAveragePooling1D()(y + y), keras.activations.relu(x), keras.activations.softmax(x)]
    outputs += (_of_keras_3 if VERSION >= (3,) else _of_tensorflow)(x, y, ids)
    outputs = {f"{at} {each._keras_history[0].name}".replace(".", " "): each for at, each in enumerate(outputs)}
    return [x, ids], outputs, [X, np.arange(35, dtype="i4").reshape(5, 7) % 3]


def _of_keras_3(x, y, ids):
    k = keras.ops
    unary = (
        "exp sin cos tanh sigmoid relu relu6 selu silu softplus softsign log_sigmoid hard_sigmoid hard_silu gelu elu"
    )
    unary += " leaky_relu softmax log_softmax square sign floor ceil erf zeros_like ones_like transpose flip round"
    binary = "maximum minimum equal not_equal less greater_equal logical_and logical_or logical_xor"
    reductions = "sum mean max min prod argmin cumsum norm"
    return [
        *(getattr(k, name)(y) for name in unary.split()),
        *(getattr(k, name)(abs(y) + 1) for name in ("log", "sqrt", "rsqrt", "reciprocal")),
        *(getattr(k, name)(x, k.relu(y)) for name in binary.split()),
        *(getattr(k, name)(y, axis=1) for name in reductions.split()),
        k.logsumexp(y, (1,)),
        k.var(y, (1,)),
        k.std(y, (0, 1)),
        *(k.any(x, -1), k.all(x, (1, 2)), k.mean(y), k.sum(y, (0, 2), keepdims=True), k.argmax(y, -1), k.mean(ids, 1)),
        *(
            k.concatenate([x, y], -1),
            k.stack([x, y], 1),
            *k.split(y, 2, -1),
            *k.split(y, [1, 3], 2),
            *k.unstack(y, axis=2),
        ),
        *(k.reshape(y, (-1, 2)), k.expand_dims(y, 1), k.squeeze(y[:, :, :1], -1), k.transpose(y, (0, 2, 1)), y[..., 0]),
        *(
            k.swapaxes(y, 0, 2),
            k.moveaxis(y, 0, 2),
            k.tile(y, (1, 1, 2)),
            k.repeat(y, 2, 2),
            k.take(y, np.array([3, 0]), 2),
        ),
        *(k.pad(y, ((0, 0), (0, 0), (1, 2))), k.clip(y, -0.1, 0.3), k.where(x > 0, y, 0.5), k.normalize(y)),
        *(k.cast(y * 3, "int32"), k.one_hot(ids, 3), k.einsum("btf,bsf->bts", x, y), k.dot(y, normal(4, 2))),
        *(ids / 2, k.expand_dims(ids, -1) * y, k.logical_not(ids), k.stop_gradient(x + 1)),
    ]


def _of_tensorflow(x, y, ids):
    import tensorflow as tf

    unary = (
        "exp sin cos tanh sigmoid softplus softsign log_sigmoid square sign floor ceil erf round l2_normalize cumsum"
    )
    binary = "maximum minimum equal not_equal less greater_equal squared_difference divide add"
    reductions = "sum mean max min prod variance std logsumexp"
    activations = "relu relu6 selu silu gelu elu leaky_relu softmax log_softmax"
    rows, steps = tf.shape(x)[0], tf.shape(x)[1]
    return [
        *(getattr(tf.math, name)(y) for name in unary.split()),
        *(getattr(tf.nn, name)(y) for name in activations.split()),
        *(getattr(tf.math, name)(x, y) for name in binary.split()),
        *(getattr(tf.math, f"reduce_{name}")(y, axis=1) for name in reductions.split()),
        *(tf.reduce_any(x > 0, -1), tf.reduce_all(x > 0), tf.argmax(y, -1), tf.norm(y, axis=-1), tf.add_n([x, y])),
        *(tf.concat([x, y], -1), tf.stack([x, y], 1), *tf.split(y, 2, -1), *tf.split(y, [1, -1, 1], 2)),
        *(*tf.unstack(y, axis=2), tf.expand_dims(y, 1), tf.squeeze(y[:, :1], 1), tf.transpose(y, (0, 2, 1))),
        *(
            layers.Dense(3)(tf.reshape(y, (rows, steps * 2, 2))),
            tf.reshape(y, (-1, 2)),
            tf.tile(y[:, :1], (1, steps, 1)),
        ),
        *(tf.repeat(y, 2, 1), tf.gather(y, [3, 0], axis=2), tf.reverse(y, [1]), y[:, : steps - 2], y[:, steps - 1]),
        *(tf.pad(y, ((0, 0), (1, 2), (0, 0))), tf.clip_by_value(y, -0.1, 0.3), tf.where(x > 0, y, 0.5)),
        *(tf.cast(y * 3, tf.int32), tf.one_hot(ids, 3), tf.matmul(x, y, transpose_b=True), tf.zeros_like(y)),
        *(x[:, ::-1], x[:, 5:1:-2]),  # torch has no negative steps
        *(x + layers.Embedding(9, 4)(tf.range(steps)), tf.zeros((rows, 3)), keras.backend.sum(y, 1), tf.identity(y)),
        *(keras.backend.mean(y, 1), keras.backend.sqrt(y), keras.backend.batch_dot(x, y, 2), tf.nn.leaky_relu(y, 0.1)),
    ]


CATALOGUE = [merges, sequences, images, attentions, cells, operations]
