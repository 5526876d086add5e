"""The rows that a run learns from: datasets, tasks, their batches and their order."""
