"""From a `Table` to numbers: the types of its columns, their encoding and their scaling."""
