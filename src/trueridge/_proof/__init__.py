"""The only maker of bounds and certificates. Equation numbers are those of docs/certificate.md."""
