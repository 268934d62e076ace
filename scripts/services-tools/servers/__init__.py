"""Starting each service on loopback, with its state in a folder of its own."""
