"""A Sweep's options as the driver reads them."""

import math
from typing import Any

from nd.ops.recurrent.recurrence import Order

from ...language import Storage
from ..kernels.activations import settings
from ..kernels.job import Job
from .geometry import Geometry

_STORAGE = {"float16": Storage.FLOAT16, "bfloat16": Storage.BFLOAT16}


def pack_job(geometry: Geometry, saves: bool) -> bytes:
    return Job.pack(**_fields(geometry, saves)) + settings(geometry.sweep.cell)


def job_words(geometry: Geometry) -> list[Any]:
    """The job for inference, as words of a plan."""
    return [*Job.words(**_fields(geometry, saves=False)), *memoryview(settings(geometry.sweep.cell)).cast("q")]


def _fields(geometry: Geometry, saves: bool) -> dict[str, Any]:
    sweep, coding, storage = geometry.sweep, geometry.sweep.coding, _STORAGE.get(geometry.stored.name, Storage.FULL)
    needs_copy_of_x = coding or sweep.mask or geometry.cell.reads_x
    in_x = sweep.x_gates or sweep.cell.gates

    def option(name: str) -> Any:
        return getattr(sweep.cell, name, 0)

    def bound(name: str) -> float:
        return option(name) if option(name) > 0 else math.nan

    return dict(
        inputs=geometry.inputs,
        units=sweep.units,
        h_width=sweep.h_width,
        block=geometry.block,
        span=geometry.span,
        chunk_rows=geometry.chunk_rows,
        time_step=1 if sweep.order is Order.FORWARD else -1,
        keeps_idle_state=sweep.keeps_idle_state,
        adds_to_h=sweep.adds_to_h,
        x_gates=sum(in_x.index(letter) * 4**block for block, letter in enumerate(sweep.cell.gates)),
        multiplies_x_only=storage is Storage.FULL and any(sweep.Wx) and not needs_copy_of_x,
        saves=saves,
        saves_sums=saves and geometry.saves_sums,
        keeps_gates=saves or geometry.keeps_gates,
        has_default_activations=geometry.has_default_activations,
        storage=storage,
        input_storage=Storage.UINT8 if coding else storage,
        h_storage=Storage.UINT8 if coding and coding.in_outputs else storage,
        rounds_h=bool(coding),
        code_scale=coding.scale if coding else 1,
        code_shift=coding.shift if coding else 0,
        peepholes=sum(bool(view) << bit for bit, view in enumerate(sweep.peepholes)),
        coupled=option("coupled"),
        cell_clip=bound("cell_clip"),
        projection_clip=bound("projection_clip"),
        normalises_gates=any(sweep.gate_gain),
        normalises_cell=bool(sweep.cell_gain),
        norm_epsilon=option("norm_epsilon"),
        reset_after=option("reset_after"),
        highway_start=option("highway_start"),
        masks_output=option("masks_output") and bool(sweep.mask),
    )
