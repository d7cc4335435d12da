"""What `python -m torch_keel` runs. Each command loads the library only when it needs to."""
