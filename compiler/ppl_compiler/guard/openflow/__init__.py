"""The guard as a proxy between OpenFlow switches and their controller."""
