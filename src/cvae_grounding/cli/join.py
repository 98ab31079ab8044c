"""`cvae-ground join`: several feature stores to one."""

from cvae_grounding.features.extraction.shards import join as join
