"""The Snakemake integration: job planning, fingerprints, job start-up, resources and logging."""
