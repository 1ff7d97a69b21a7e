"""Records as text, Markdown, a page or CSV."""
