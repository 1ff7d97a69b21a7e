"""Shows records as text, Markdown, a page or CSV."""
