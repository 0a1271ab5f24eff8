"""The flags of the commands, gathered into values."""
