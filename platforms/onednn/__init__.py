"""Recurrent layers on oneDNN, through its C API."""
