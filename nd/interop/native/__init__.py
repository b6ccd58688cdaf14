"""nd's own files, which every later release must open. docs/saving.md defines the format."""
