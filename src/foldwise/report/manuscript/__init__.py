"""The text that can go into a paper: methods, references and provenance."""
