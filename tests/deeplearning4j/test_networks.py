"""Networks with random weights and biases, against the NumPy of zips.py and against torch."""

import functools

import numpy as np
import pytest

import nd
from tests.deeplearning4j import zips
from tests.deeplearning4j.zips import (
    bidirectional,
    chain,
    convolution,
    dense,
    draw,
    graph,
    last_step,
    nwc,
    pooling,
    recurrent,
    typed,
    zipped,
)
from tests.saving.exporting import assert_exports
from tests.saving.reloading import assert_survives_saving

pytestmark = pytest.mark.usefixtures("on_generic")

B, I, H, T = 2, 3, 5, 7
MASK = np.array([[1, 1, 0, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1, 1]], "float64")
TO_ROWS, TO_STEPS = typed("RnnToFeedForwardPreProcessor"), typed("FeedForwardToRnnPreProcessor")
lstm = functools.partial(recurrent, "LSTM", I, H)
graves = functools.partial(recurrent, "GravesLSTM", I, H)
simple = functools.partial(recurrent, "SimpleRnn", I, H)


def check(entries, inputs, expected, **options):
    model = nd.load(zipped(entries), **options)
    named = {name: x.astype("float32") for name, x in zip(model.inputs, inputs, strict=True)}
    assert_survives_saving(model, named)
    assert_exports(model, named)
    outputs = model(*named.values())
    for got, wanted in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (np.float32, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=3e-6, rtol=3e-6)


def check_chain(x, *layers, **options):
    check(chain(*layers), [x], [functools.reduce(lambda y, layer: layer.run(y), layers, x)], **options)


RECURRENT = {
    "LSTM": lstm(),
    "GravesLSTM": graves("ELU", "HardSigmoid"),
    "SimpleRnn": simple("LReLU keyed"),
    "GravesBidirectionalLSTM": zips.graves_bidirectional(I, H),
    **{mode: bidirectional(graves(), graves(), mode) for mode in ("CONCAT", "ADD", "MUL", "AVERAGE")},
    "unlike directions": bidirectional(simple(), simple("ReLU"), "ADD"),
    "last": last_step(lstm()),
    "last of both": last_step(bidirectional(lstm(), lstm(), "CONCAT")),
    "both lasts": bidirectional(last_step(lstm()), last_step(lstm()), "CONCAT"),
    "frozen": zips.frozen(lstm(), "FrozenLayerWithBackprop", "underlying"),
    "frozen directions": bidirectional(zips.frozen(simple()), zips.frozen(simple()), "CONCAT"),
    "activations that lstmLayer lacks": bidirectional(graves("Swish", "HardTanH"), graves("RationalTanh"), "CONCAT"),
}


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_in_both_layouts_and_with_masks(name):
    for layer, x in [(RECURRENT[name], draw(B, I, T)), (nwc(RECURRENT[name]), draw(B, T, I))]:
        check_chain(x, layer)
        check(chain(layer), [x, MASK], [layer.run(x, MASK)], masks=True)


def test_an_lstm_is_torchs_with_its_gates_in_another_order():
    torch = pytest.importorskip("torch")
    layer, peer, x = lstm(), torch.nn.LSTM(I, H, batch_first=True).double(), draw(B, I, T)
    for parameter, stored in zip(peer.parameters(), [*layer.parameters, np.zeros(4 * H)], strict=True):
        g, f, o, i = np.split(stored.reshape(parameter.shape), 4)
        parameter.data = torch.tensor(np.concatenate([i, f, g, o]))
    check(chain(layer), [x], [peer(torch.tensor(x).mT)[0].mT.detach().numpy()])


@pytest.mark.parametrize("name", zips.ACTIVATIONS)
def test_activations(name):
    check_chain(12 * draw(9, 6), zips.plain("ActivationLayer", name))
    check_chain(draw(B, I, 2), simple(name))  # over more steps, Cube overflows


def test_feed_forward_layers():
    layers = [
        dense(I, H, has_bias=False),
        zips.plain("DropoutLayer", "Cube", is_applied=False),
        dense(H, 4, "Identity"),
    ]
    check_chain(draw(B, I), *layers, zips.plain("LossLayer", "Softmax"))
    check_chain(draw(B, I, T), dense(I, H, "Softmax", "RnnOutputLayer"), zips.plain("RnnLossLayer", "Softmax"))
    check_chain(
        draw(B, T, I), nwc(dense(I, H, "Softmax", "RnnOutputLayer")), nwc(zips.plain("RnnLossLayer", "Softmax"))
    )


def test_the_input_takes_its_shape_from_the_first_layer_that_has_one():
    model = nd.load(zipped(chain(zips.plain("ActivationLayer", "TanH"), nwc(lstm()))))
    assert model.inputs == {"input": nd.Spec("float32", ("B", "T", I))}
    assert model.outputs == {"output": nd.Spec("float32", ("B", "T", H))}


def test_embeddings():
    ids = zips.random.integers(0, 9, (B, T)).astype("float64")
    check_chain(ids[:, :1], zips.embedding(9, I))
    sequence = functools.partial(zips.embedding, 9, I, "EmbeddingSequenceLayer")
    check_chain(ids, sequence(has_bias=False, inputLength=1, inferInputLength=True), lstm())
    layer = sequence(hasBias=True, inputLength=T, inferInputLength=False, outputFormat="NWC")
    check(chain(layer), [ids], [layer.run(ids).swapaxes(1, 2)])
    model = nd.load(zipped(chain(layer)))
    with pytest.raises(nd.ShapeError, match="input has shape"):
        model([[1, 2]])
    for wrong in (9, -1):
        with pytest.raises(nd.ArgumentError, match="0 to 8"):
            model([[wrong] * T])


@pytest.mark.parametrize("method", zips.POOLS)
def test_pooling(method):
    x, pool = draw(B, I, T), zips.POOLS[method]
    check_chain(x, pooling(method, poolingDimensions=None), dense(I, H))
    check(chain(pooling(method, collapseDimensions=False)), [x], [pool(x)[..., None]])
    masked = np.stack([pool(row[:, live > 0]) for row, live in zip(x, MASK, strict=True)])
    padded = np.where(MASK[:, None], x, np.nan)
    check(chain(pooling(method)), [padded, MASK], [masked], masks=True)
    check(chain(pooling(method, poolingDimensions=[1])), [padded.swapaxes(1, 2), MASK], [masked], masks=True)


def test_pooling_takes_axis_2_even_of_nwc_data():
    check_chain(draw(B, T, I), nwc(lstm()), pooling("AVG"))


@pytest.mark.parametrize("mode", ["Truncate", "Same", "Causal"])
@pytest.mark.parametrize(("k", "s", "p", "d"), [(4, 1, 0, 1), (3, 2, 1, 2), (2, 3, 2, 1)])
def test_convolutions(mode, k, s, p, d):
    layer = convolution(I, H, k, mode, s, p, d)
    for steps in (10, 11):
        check_chain(draw(B, I, steps), layer)


def test_a_strict_convolution_refuses_a_length_that_it_would_round():
    layer = convolution(I, H, 4, "Strict", s=3, p=1)
    check_chain(draw(B, I, 11), layer)
    with pytest.raises(nd.ShapeError, match="layer0/Strict needs a length"):
        nd.load(zipped(chain(layer)))(np.zeros((B, I, 12), "float32"))


@pytest.mark.parametrize("order", ["oik", "kio"])
def test_the_caller_chooses_the_order_of_a_late_convolutions_weights(order):
    layer = nwc(convolution(I, H, 4, "Same", order=order))
    check_chain(draw(B, T, I), layer, conv1d_weights=order)
    with pytest.raises(nd.ArgumentError, match=r"layer 0: Convolution1DLayer: .* conv1d_weights='oik'"):
        nd.load(zipped(chain(layer)))


def test_layers_between_preprocessors_act_on_each_step():
    ids = zips.random.integers(0, 9, (B, 1, T)).astype("float64")
    table, inner, cell, top = zips.embedding(9, 4), dense(4, I), lstm(), dense(H, 6, "Softmax", "OutputLayer")
    entries = chain(table, inner, cell, top, preprocessors={"0": TO_ROWS, "2": TO_STEPS, "3": TO_ROWS})
    steps = np.stack([inner.run(table.run(ids[:, :, t])) for t in range(T)], 2)
    for masks in ([], [MASK]):
        h = cell.run(steps, *masks)
        check(entries, [ids, *masks], [np.concatenate([top.run(h[:, :, t]) for t in range(T)])], masks=bool(masks))


def test_a_flat_input_becomes_a_sequence_of_one_step():
    x, cell = draw(B, I), nwc(lstm())
    check(chain(cell, preprocessors={"0": TO_STEPS | dict(rnnDataFormat="NWC")}), [x], [cell.run(x[:, None])])


@pytest.mark.parametrize("seed", range(3))
def test_a_graph_with_shuffled_vertices(seed):
    a, b, encoder = lstm(), lstm(), recurrent("SimpleRnn", 4, 6)
    top, side = dense(H + 6, 2, "Softmax", "RnnOutputLayer"), dense(6, 8, kind="OutputLayer")
    vertices = {
        "b": (b, "x y"),
        "encoder": (encoder, "source"),
        "a": (a, "x y"),
        "last": (typed("LastTimeStepVertex", maskArrayInputName="source"), "encoder"),
        "side": (side, "last"),
        "less": (typed("ElementWiseVertex", op="Subtract"), "b", "a"),
        "again": (typed("DuplicateToTimeSeriesVertex", inputName="x y"), "last"),
        "merged": (typed("MergeVertex"), "less", "again"),
        "top/0": (top, "merged"),
    }
    shuffled = {str(name): vertices[name] for name in np.random.default_rng(seed).permutation(list(vertices))}
    entries = graph(["x y", "source"], ["top/0", "side"], shuffled, list(vertices))
    x, source = draw(B, I, T), draw(B, 4, 5)
    for masks in ([None, None], [MASK, MASK[:, :5]]):
        last = zips.last_of(encoder.run(source, masks[1]), masks[1])
        merged = np.concatenate([b.run(x, masks[0]) - a.run(x, masks[0]), np.stack([last] * T, 2)], 1)
        given = [x, source, *(mask for mask in masks if mask is not None)]
        check(entries, given, [top.run(merged), side.run(last)], masks=len(given) > 2)


def test_vertices_that_join():
    joins = dict(Add=np.sum, Product=np.prod, Average=np.mean, Max=np.max)
    vertices = {op: (typed("ElementWiseVertex", op=op), "a", "b", "c") for op in joins}
    vertices |= dict(cell=(cell := nwc(lstm()), "a"), merged=(typed("MergeVertex", mergeAxis=2), "cell", "b"))
    vertices |= dict(pooled=(pooling("SUM", poolingDimensions=[1]), "Add"))
    xs = draw(3, B, T, I)
    expected = [*(join(xs, 0) for join in joins.values()), np.concatenate([cell.run(xs[0]), xs[1]], 2)]
    check(graph(list("abc"), [*joins, "merged"], vertices, list(vertices)), xs, expected)


def test_an_old_graph_has_its_parameters_in_the_order_of_javas_hash_sets():
    """The input's consumers have the numbers 2, 16 and 17, which fall into the buckets 2, 0 and 1."""
    layers = {name: dense(I, I) for name in ("deep", "two", "sixteen", "seventeen")}
    vertices = {"deep": (layers["deep"], "sixteen"), "two": (layers["two"], "in")}
    vertices |= {f"idle{at}": (typed("MergeVertex"), "deep") for at in range(3, 16)}
    vertices |= {name: (layers[name], "in") for name in ("sixteen", "seventeen")}
    entries = graph(["in"], ["two", "seventeen", "deep"], vertices, ["sixteen", "seventeen", "two", "deep"], False)
    x = draw(B, I)
    check(
        entries, [x], [layers["two"].run(x), layers["seventeen"].run(x), layers["deep"].run(layers["sixteen"].run(x))]
    )


def test_the_tags_and_strings_of_early_versions():
    table, inner, conv, pool = zips.embedding(9, 4), dense(4, I, "LReLU"), convolution(I, H, 2, "Same"), pooling("MAX")
    tagged = [
        table._replace(json={"embedding": dict(nin=9, nout=4, activationFunction="tanh")}),
        inner._replace(json={"dense": dict(nin=4, nout=I, activationFunction="leakyrelu")}),
        conv._replace(json={"convolution1d": {k: v for k, v in conv.json.items() if k not in ("@class", "dilation")}}),
        pool._replace(json={"GlobalPooling": dict(poolingType="MAX")}),
        pool._replace(json={"loss": dict(activationFn={"Cube": {}})}),
    ]
    entries = chain(*tagged, preprocessors={"0": {"rnnToFeedForward": {}}, "2": {"feedForwardToRnn": {}}}, mode="HEAP")
    ids = zips.random.integers(0, 9, (B, 1, T))
    steps = np.stack([inner.run(table.run(ids[:, :, t])) for t in range(T)], 2)
    check(entries, [ids], [pool.run(conv.run(steps)) ** 3])


def normalizer(kind, has_labels, numbers, *arrays):
    header = zips.text("NORMALIZER") + b"\0\0\0\1" + zips.text(kind) + bytes([has_labels])
    return {"normalizer.bin": header + b"".join(each.tobytes() for each in numbers) + b"".join(map(zips.array, arrays))}


def test_a_normalizer_is_applied_on_request():
    layer, x, mean, std = lstm(), draw(B, I, T), draw(I), np.array([2, 0, 0.5])
    entries = chain(layer) | normalizer("STANDARDIZE", False, [], mean, std)
    check(entries, [x], [layer.run((x - mean[:, None]) / [[2], [1], [0.5]])], normalize=True)
    check(entries, [x], [layer.run(x)], normalize=False)
    with pytest.warns(UserWarning, match="normalize=True"):
        check(entries, [x], [layer.run(x)])


def test_a_normalizer_of_several_inputs_and_labels():
    layer, (a, b), least, most = dense(2 * I, H), draw(2, B, I), draw(2, I), draw(2, I) + 2
    vertices = dict(merged=(typed("MergeVertex"), "a", "b"), out=(layer, "merged"))
    numbers = [np.array([2, 1], ">i4"), np.array([-1, 3], ">f8")]
    pairs = [least[0], most[0], least[1], most[1], np.full(H, 10), np.arange(H) + 11]
    entries = graph(["a", "b"], ["out"], vertices, list(vertices)) | normalizer("MULTI_MIN_MAX", True, numbers, *pairs)
    scaled = -1 + 4 * (np.concatenate([a, b], 1) - least.ravel()) / (most - least).ravel()
    check(entries, [a, b], [10 + (layer.run(scaled) + 1) / 4 * (np.arange(H) + 1)], normalize=True)
