"""How large a model may be, beyond the limits of each call. docs/graphs.md states these figures."""

MOST_NODES = 100_000
"""In a file, counting those in subgraphs, and those of a function once for each call."""

MOST_NESTING = 16
"""Subgraphs within subgraphs."""

MOST_CALL_DEPTH = 48
"""Functions of a file that call one another."""

MOST_WIDENINGS = 32
"""Inference goes through a loop's body again when a state changes shape, and nesting multiplies that. After so many
times within one loop it takes every state to be of any shape."""

MOST_FOLDED_GROWTH = 2**20
"""Folding leaves a node to be run on each call if its outputs outgrow its inputs by more bytes than this..."""

FOLDING_ALLOWANCE = 16 * 2**20
FOLDED_COPIES = 16
"""...or once one round of it has made the allowance in bytes. The first may also copy the weights this many times."""

MOST_STORED_INDICES = 2**14
"""A saved file holds an array of indices up to this size in place of the nodes that compute it from constants."""

MOST_STAGES = 32
"""A model is planned anew, for the sizes found, after so many places at which the data decides a shape."""

LONGEST_SIZE = 200
"""Inference gives up on a symbolic size that takes more characters to write, as each product can square its length."""
