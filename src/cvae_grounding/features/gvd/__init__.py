"""GVD's two downloads, Flickr30k Entities and ActivityNet Entities, read in place."""
