"""The one way to run: a plan is a table of kernels over one arena, with sizes that are computed on each run.

A compiled kernel is *lowered*: it is given a `Table` and a `Buffer` for each input, writes its launches into the
table, and returns a Buffer for each output. Linking the table gives a `Plan`, and `Plans` finds the one for a call.
"""
