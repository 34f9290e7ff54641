"""Read-only pages over HTTP. The client draws them, with the templates of its reports."""
