"""The checks that several families of ops share. Each raises an error that names the cure."""
