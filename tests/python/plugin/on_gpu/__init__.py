"""This is a package, so that its files may have the names of those in the folder above."""
