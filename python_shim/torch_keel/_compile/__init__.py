"""Support for PyTorch's compilers."""
