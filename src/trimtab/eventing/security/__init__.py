"""Who may send, whom we send as, and whom we trust."""
