"""What every layer agrees on. Nothing here imports another part of the package."""
