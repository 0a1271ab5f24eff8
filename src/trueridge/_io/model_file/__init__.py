"""The model file, as docs/model-files.md specifies it. Every version stays readable for good."""
