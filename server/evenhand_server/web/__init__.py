"""Read-only pages over HTTP. They are drawn with the templates of the reports."""
