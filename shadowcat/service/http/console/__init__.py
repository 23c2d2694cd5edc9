"""The console over HTTP: who may see a page, and what each form calls."""
