"""Self-contained HTML pages for readers who did not run the analysis."""
