"""Tables on disk, as people save them."""
