"""One reader per file format. A reader returns a `TextTable` or a numeric `Assay`."""
