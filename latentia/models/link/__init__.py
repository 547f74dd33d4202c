"""Binary regression that learns its link."""
