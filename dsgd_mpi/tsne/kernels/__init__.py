"""The compiled loops over pairs of rows, in float32 so that they vectorise eight wide."""
