"""The model file, as docs/file-format.md specifies it. Every version stays readable for good."""
