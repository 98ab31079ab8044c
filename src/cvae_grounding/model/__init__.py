"""GVD-CVAE in plain torch."""
