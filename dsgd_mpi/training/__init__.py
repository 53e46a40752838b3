"""The one outer loop: check, decide, take an epoch of steps."""
