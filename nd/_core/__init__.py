"""Declaring, binding, dispatching and running ops. Nothing here knows a particular op."""
