"""Rules, their condition language, the order of delivery, and the audit of finished tests."""
