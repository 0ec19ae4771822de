"""The junction tree in compiled code: triangulating, pruning, planning and passing messages."""
