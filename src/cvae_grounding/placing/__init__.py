"""From distributions over regions to boxes, groups and tracks."""
