"""The matrix kernel, which every product goes through, and the layouts of weights that it reads."""
