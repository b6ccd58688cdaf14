"""The numbers and prototypes that we wrote down, against the headers of `onednn-devel-cpu-gomp`."""

import ctypes
import enum
import re
from importlib import metadata

import pytest

from nd.platforms.onednn import constants, library

PREFIXES = {
    constants.Status: "dnnl_",
    constants.DataType: "dnnl_",
    constants.Propagation: "dnnl_",
    constants.Unidirectional: "dnnl_unidirectional_",
    constants.Eltwise: "dnnl_eltwise_",
    constants.Query: "dnnl_query_",
    constants.Arg: "dnnl_arg_",
}
LONE = dict(
    dnnl_max_ndims=constants.MAX_NDIMS,
    dnnl_cpu=constants.ENGINE_CPU,
    dnnl_stream_in_order=constants.STREAM_IN_ORDER,
    dnnl_runtime_omp=constants.RUNTIME_OMP,
    dnnl_format_tag_any=constants.FORMAT_TAG_ANY,
    dnnl_scratchpad_mode_user=constants.SCRATCHPAD_MODE_USER,
)
SCALARS = dict(float=ctypes.c_float, unsigned=ctypes.c_uint, size_t=ctypes.c_size_t, dnnl_dim_t=ctypes.c_int64)


@pytest.fixture(scope="module")
def headers():
    """Their text, in lower case and without comments."""
    try:
        files = metadata.files("onednn-devel-cpu-gomp")
    except metadata.PackageNotFoundError:
        pytest.skip("oneDNN's headers come with the dev extra, on Linux x86-64")
    text = "".join(file.read_text() for file in files if re.fullmatch(r"dnnl(_common)?(_types|_config)?\.h", file.name))
    return re.sub(r"//.*", "", text).lower()


def test_every_number_is_the_headers(headers):
    written = dict(re.findall(r"#define (\w+) +(\w+)\n", headers))
    for body in re.findall(r"enum \{(.*?)\}", re.sub(r"#.*", "", headers), re.DOTALL):
        previous = -1
        for name, value in re.findall(r"(\w+)(?:\s*=\s*([^,]+))?", body):
            written[name] = value or (previous, 1)
            previous = name

    def number(term):
        if isinstance(term, tuple):
            return number(term[0]) + term[1]
        return number(written[term]) if term in written else int(str(term).strip().rstrip("u"), 0)

    assert set(PREFIXES) == {each for each in vars(constants).values() if isinstance(each, enum.EnumMeta) and len(each)}
    ours = LONE | {prefix + member.name.lower(): member for kind, prefix in PREFIXES.items() for member in kind}
    tensors = set(constants.Arg) - {constants.Arg.WORKSPACE, constants.Arg.SCRATCHPAD}
    ours |= {f"dnnl_arg_diff_{role.name.lower()}": role.diff for role in tensors}
    assert ours == {name: number(name) for name in ours}


def test_every_prototype_is_the_headers(headers):
    enums = {"int", *re.findall(r"enum \{.*?\} (\w+);", headers, re.DOTALL)}

    def ctype(parameter):
        kind = parameter.removeprefix("const ").split()[0]
        return (
            ctypes.c_void_p
            if "*" in parameter
            else ctypes.c_int
            if kind in enums
            else SCALARS.get(kind, ctypes.c_void_p)
        )

    ours = library._RETURNING_STATUS | {name: arguments for name, (_, arguments) in library._RETURNING_VALUE.items()}
    declared = dict(re.findall(r"dnnl_api\s+dnnl_(\w+)\((.*?)\);", headers, re.DOTALL))
    assert ours == {name: [ctype(each.strip()) for each in declared[name].split(",")] for name in ours}
