"""Files of graphs. Each format has `read` and `write`; all readers fill a `draft.GraphDraft`."""
