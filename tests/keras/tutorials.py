"""Small models in the style of well-known tutorials, in the form of those in `catalogue`."""

import keras
import numpy as np
from keras import layers

from tests.keras.catalogue import LIVE, VERSION, normal

WORDS = (np.random.default_rng(0).integers(1, 11, (5, 7)) * LIVE).astype(np.int32)
OTHER_WORDS = WORDS[::-1, 1:].copy()


def words(steps=None):
    return keras.Input((steps,), dtype="int32")


def stacked(shape, stack, array):
    x = keras.Input(shape, dtype=array.dtype.name)
    return [x], dict(y=keras.Sequential(stack)(x)), [array]


def translation_with_luong_attention():
    source, target = words(), words()
    embedded = layers.Embedding(11, 4, mask_zero=True)(source)
    memory, *states = layers.Bidirectional(layers.LSTM(3, return_sequences=True, return_state=True))(embedded)
    state = [layers.Concatenate()(states[at::2]) for at in (0, 1)]
    decoded = layers.LSTM(6, return_sequences=True)(layers.Embedding(11, 4)(target), initial_state=state)
    weights = layers.Activation("softmax")(layers.dot([decoded, memory], axes=[2, 2]))
    joined = layers.concatenate([layers.dot([weights, memory], axes=[2, 1]), decoded])
    y = layers.TimeDistributed(layers.Dense(11, activation="softmax"))(joined)
    return [source, target], dict(y=y), [WORDS, OTHER_WORDS]


def translation_with_bahdanau_attention():
    source, target = words(), words()
    memory, state = layers.GRU(6, return_sequences=True, return_state=True)(layers.Embedding(11, 4)(source))
    embedded = layers.Embedding(11, 4, mask_zero=True)(target)
    decoded = layers.GRU(6, return_sequences=True)(embedded, initial_state=state)
    joined = layers.Concatenate()([decoded, layers.AdditiveAttention()([decoded, memory])])
    return [source, target], dict(y=layers.Dense(11)(joined)), [WORDS, OTHER_WORDS]


def lstm_autoencoder():
    encoder = [layers.LSTM(6, activation="relu", return_sequences=True), layers.LSTM(3), layers.RepeatVector(7)]
    decoder = [layers.LSTM(6, return_sequences=True), layers.TimeDistributed(layers.Dense(4))]
    return stacked((7, 4), encoder + decoder, normal(5, 7, 4))


def convolutional_autoencoder():
    encoder = [layers.Conv1D(filters, 7, 2, "same", activation="relu") for filters in (6, 3)]
    decoder = [layers.Conv1DTranspose(filters, 7, 2, "same", activation="relu") for filters in (3, 6)]
    return stacked((16, 1), [*encoder, layers.Dropout(0.2), *decoder, layers.Conv1D(1, 1)], normal(5, 16, 1))


def cnn_lstm_for_video():
    frame = [
        layers.Conv2D(4, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.Flatten(),
    ]
    stack = [*map(layers.TimeDistributed, frame), layers.LSTM(6), layers.Dense(2, activation="softmax")]
    return stacked((None, 8, 10, 3), stack, normal(5, 7, 8, 10, 3))


def crnn_for_ocr():
    x = y = keras.Input((None, 8, 1))
    for filters in (3, 6):
        y = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same", activation="relu")(y))
    y = layers.Dropout(0.2)(layers.Dense(4, activation="relu")(layers.Reshape((-1, 12))(y)))
    for units in (4, 3):
        y = layers.Bidirectional(layers.LSTM(units, return_sequences=True, dropout=0.25))(y)
    return [x], dict(y=layers.Dense(11, activation="softmax")(y)), [normal(5, 28, 8, 1)]


def siamese_network():
    pair = [words(), words()]
    tower = keras.Sequential([layers.Embedding(11, 4, mask_zero=True), layers.Bidirectional(layers.GRU(3))])
    a, b = map(tower, pair)
    features = layers.concatenate([abs(a - b), layers.multiply([a, b]), layers.Dot(1, normalize=True)([a, b])])
    return pair, dict(y=layers.Dense(1, activation="sigmoid")(features)), [WORDS, OTHER_WORDS]


def transformer_classifier():
    x = words()
    y = layers.Embedding(11, 8, mask_zero=True)(x)
    for _ in range(2):
        attended = layers.Dropout(0.1)(layers.MultiHeadAttention(2, 4)(y, y))
        y = layers.LayerNormalization(epsilon=1e-6)(layers.Add()([y, attended]))
        y = layers.LayerNormalization(epsilon=1e-6)(layers.Add()([y, layers.Dense(8)(layers.Dense(12, "gelu")(y))]))
    return [x], dict(y=layers.Dense(2, activation="softmax")(layers.GlobalAveragePooling1D()(y))), [WORDS]


def transformer_for_time_series():
    x = keras.Input((7, 4))
    y = x + normal(7, 4)
    normed = layers.LayerNormalization()(y)
    y += layers.MultiHeadAttention(3, 2, dropout=0.25)(normed, normed, use_causal_mask=True)
    y += layers.Conv1D(4, 1)(layers.Conv1D(6, 1, activation="relu")(layers.LayerNormalization()(y)))
    pooled = layers.GlobalAveragePooling1D(data_format="channels_first")(y)
    return [x], dict(y=layers.Dense(2)(pooled), last=y[:, -1, :]), [normal(5, 7, 4)]


def text_cnn():
    x = words()
    embedded = layers.SpatialDropout1D(0.2)(layers.Embedding(11, 4)(x))
    pooled = [layers.GlobalMaxPooling1D()(layers.Conv1D(6, taps, activation="relu")(embedded)) for taps in (2, 3, 4)]
    return [x], dict(y=layers.Dense(1, activation="sigmoid")(layers.Concatenate()(pooled))), [WORDS]


def attention_pooling():
    x = words(7)
    h = layers.LSTM(6, return_sequences=True)(layers.Embedding(11, 4)(x))
    weights = layers.Softmax()(layers.Flatten()(layers.Dense(1, activation="tanh")(h)))
    weighted = layers.Multiply()([h, layers.Permute((2, 1))(layers.RepeatVector(6)(weights))])
    total = (keras.ops if VERSION >= (3,) else keras.backend).sum(weighted, axis=1)
    return [x], dict(y=layers.Dense(2)(total)), [WORDS]


def wavenet():
    x = keras.Input((None, 4))
    y, skips = x, []
    for rate in (1, 2, 4):
        gates = [
            layers.Conv1D(6, 2, padding="causal", dilation_rate=rate, activation=a)(y) for a in ("tanh", "sigmoid")
        ]
        skips.append(layers.Conv1D(4, 1)(layers.Multiply()(gates)))
        y = layers.Add()([y, skips[-1]])
    return [x], dict(y=layers.Dense(2)(layers.ReLU()(layers.Add()(skips))[:, -1])), [normal(5, 9, 4)]


def u_net_with_a_frozen_base():
    base = [layers.Rescaling(1 / 255), layers.Conv2D(4, 3, padding="same"), layers.DepthwiseConv2D(3, padding="same")]
    base = keras.Sequential([*base, layers.BatchNormalization(), layers.ReLU(6), layers.SeparableConv2D(6, 1)])
    x = keras.Input((None, None, 3))
    fine = base(x)
    base.layers[1].trainable = False
    coarse = layers.LeakyReLU()(layers.Conv2D(2, 3, padding="same")(layers.AveragePooling2D(2)(fine)))
    y = layers.concatenate([fine, layers.UpSampling2D()(coarse), layers.Conv2DTranspose(3, 2, 2)(coarse)])
    return [x], dict(y=layers.Conv2D(2, 1, activation="softmax")(y)), [100 * normal(5, 8, 10, 3)]


TUTORIALS = [
    translation_with_luong_attention,
    translation_with_bahdanau_attention,
    lstm_autoencoder,
    convolutional_autoencoder,
    cnn_lstm_for_video,
    crnn_for_ocr,
    siamese_network,
    transformer_classifier,
    transformer_for_time_series,
    text_cnn,
    attention_pooling,
    wavenet,
    u_net_with_a_frozen_base,
]
