"""Reading tables from files, parsing their cells, and writing them with predictions."""
