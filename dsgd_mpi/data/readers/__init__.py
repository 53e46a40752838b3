"""From a file or an array to a `Table`. `source.read` chooses the reader."""
