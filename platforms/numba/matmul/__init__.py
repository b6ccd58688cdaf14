"""The matrix kernel, the layouts of weights that it reads, and the indirect product for convolutions and layers."""
