"""From voices to labels: grouping, scoring, relabelling, privilege and alerts."""
