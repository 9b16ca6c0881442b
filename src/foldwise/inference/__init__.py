"""The final model: its input schema, prediction, external validation and persistence."""
