"""Fusion is a platform's offer: an op that an outside kernel would get is left for it."""

from nd import kernels
from nd._core import dispatch
from nd._core.registry import built_in_first

from ..structure import Node


def outside_platform(node: Node) -> str | None:
    """The platform that is named for the node, or that is asked first with a kernel from outside nd."""
    kernel = None if node.platform else dispatch.outside_kernel(type(node.op))
    return kernel.platform if kernel else node.platform


def may_fuse(node: Node, fused: str) -> bool:
    """Whether the node may become part of the op `fused`. An outside platform offers that by having a kernel for it."""
    if (platform := outside_platform(node)) is None:
        return True
    offer = None if node.platform else kernels.find("kernel", platform, built_in_first[fused])
    return offer is not None and not offer.built_in
