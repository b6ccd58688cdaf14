"""Running a model chunk by chunk, with its state carried from each call to the next."""
