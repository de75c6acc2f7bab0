"""Self-contained HTML reports and their CSV files."""
