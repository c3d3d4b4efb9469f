"""The metrics at a threshold that is chosen from the evaluated rows."""
