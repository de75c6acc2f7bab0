"""From scan records to statistics, standings and reports."""
