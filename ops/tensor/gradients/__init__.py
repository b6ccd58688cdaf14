"""The gradient rules that are too long for their declarations, and the private ops that some of them need."""
