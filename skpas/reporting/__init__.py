"""Reports as HTML pages and Word documents."""
