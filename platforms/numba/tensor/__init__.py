"""The tensor ops that take most of a recurrent model's remaining time."""
