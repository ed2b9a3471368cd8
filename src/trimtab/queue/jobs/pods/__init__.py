"""Plain pods and groups of them, which are held back by a scheduling gate and stopped by being deleted."""
