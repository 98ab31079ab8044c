"""From a caption to its boxes, tracks and confidence, and the `Grounder` that users call."""
