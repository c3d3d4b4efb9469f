"""The `polars-f1` command. Nothing else imports it, or click and rich."""
