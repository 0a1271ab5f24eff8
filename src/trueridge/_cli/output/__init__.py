"""What the commands show of a model: its summary and its report."""
