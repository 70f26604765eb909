"""The saved model format and its storage."""
