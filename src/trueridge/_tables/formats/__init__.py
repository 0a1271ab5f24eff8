"""One reader for each file format. Each returns a `Source` of unparsed cells."""
