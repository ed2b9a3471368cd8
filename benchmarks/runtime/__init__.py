"""The controller runtime against kopf, on the smallest useful operator."""
