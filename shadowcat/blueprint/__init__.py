"""Rules, their condition language, and the audit of finished tests."""
