"""Validates a config against the schema, and parses it into settings."""
