"""The errors of Specs and of the solver. They are defined here, below the core, and `nd.errors` has the rest."""


class Error(Exception):
    """Anything that nd refuses."""


class ShapeError(Error, ValueError):
    """An array has the wrong rank or size."""


class DTypeError(Error, TypeError):
    """An array has the wrong dtype."""
