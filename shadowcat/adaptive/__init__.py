"""The adaptive session: selection, exposure control and stopping."""
