"""The arithmetic of the ops. Importing a platform registers its kernels; no platform imports another."""
