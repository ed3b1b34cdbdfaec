"""Trading against an exchange. docs/architecture.md follows one bar and one fill through these packages."""
