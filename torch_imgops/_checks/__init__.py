"""Checks that several families of ops share: arguments, dtypes, images, memory order, overlap."""
