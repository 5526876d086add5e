"""What `jaxnet fit`, `predict` and `sweep` do with a table's file."""
