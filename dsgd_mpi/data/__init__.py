"""From a file or an array to the standardised rows that each rank trains on."""
