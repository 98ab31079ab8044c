"""Region features, and the files that hold them."""
