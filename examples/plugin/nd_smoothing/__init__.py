"""An op, `movingAverage`, and a platform, `scan`. nd finds both through the entry points in pyproject.toml."""
