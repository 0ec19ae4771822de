"""The junction tree in compiled code: triangulating, pruning and passing messages."""
