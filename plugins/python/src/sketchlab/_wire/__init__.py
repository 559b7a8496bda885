"""The messages of plugin.proto, as generate.sh writes them."""
