"""Tables, classes and persons."""
